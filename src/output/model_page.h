#pragma once

#include <string>

#include "model/model_library.h"
#include "model/model_source.h"
#include "output/table.h"

namespace dyno {

// What `model show` prints.
Page model_page(const ModelSource& source);
std::string model_json(const ModelSource& source);

// What `model list` prints.
Page library_page(const std::vector<LibraryModel>& models);
std::string library_json(const std::vector<LibraryModel>& models);

}  // namespace dyno
