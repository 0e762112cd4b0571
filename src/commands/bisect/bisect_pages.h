#pragma once

#include "commands/common/run_pages.h"

namespace dyno {

RunPages bisect_pages(const Run& run, Medium medium);

}  // namespace dyno
