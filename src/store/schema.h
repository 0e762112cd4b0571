#pragma once

#include "store/database.h"

namespace dyno {

enum class StoreAccess { kRead, kWrite };

// Gives the number of migrations that the database has had. Throws if it is from a newer llm-dyno.
int64_t stored_version(Database& database);

// Creates the tables, or brings older ones up to date. A database that is opened for reading and
// cannot be written is migrated in memory.
void migrate(Database& database, StoreAccess access);

}  // namespace dyno
