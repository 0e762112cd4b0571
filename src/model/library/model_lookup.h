#pragma once

#include "model/library/model_library.h"

namespace dyno {

// Finds a model by its whole name or else by a part, in any letter case. Throws UsageError with the
// matches if there are several, and ModelNotFound with the nearest names if there is none.
LibraryModel find_in_library(std::string_view name, const LibraryContents& library);

}  // namespace dyno
