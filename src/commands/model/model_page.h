#pragma once

#include <string>

#include "model/library/model_library.h"
#include "model/library/model_source.h"
#include "render/table.h"

namespace dyno {

// What `model show` prints.
Page model_page(const ModelSource& source);
std::string model_json(const ModelSource& source);

// What `model list` prints.
Page library_page(const std::vector<LibraryModel>& models);
std::string library_json(const std::vector<LibraryModel>& models);

}  // namespace dyno
