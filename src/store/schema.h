#pragma once

#include "store/database.h"

namespace dyno {

enum class StoreAccess { kRead, kWrite };

// Refuses a newer database.
int64_t stored_version(Database& database);

// Creates the tables, or brings older ones up to date. One that is only
// to be read, and cannot be written, is migrated in memory.
void migrate(Database& database, StoreAccess access);

}  // namespace dyno
