#pragma once

#include <string>

#include "model/model_source.h"
#include "output/table.h"

namespace dyno {

// What `model show` prints.
Page model_page(const ModelSource& source);
std::string model_json(const ModelSource& source);

}  // namespace dyno
