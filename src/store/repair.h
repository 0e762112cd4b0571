#pragma once

#include "base/os/file_lock.h"
#include "base/reporter.h"

namespace dyno {

// Gives a shared lock, which must be held for as long as the database at `path` is open. SQLite
// finds a journal by the file's name, so a file may be replaced only while nobody has it open.
FileLock hold_in_place(const Path& path);

// Renames a damaged database, and replaces it with one that has all the runs that can still be
// read. It leaves a sound database alone, as when another command has just repaired it.
void set_aside_if_damaged(const Path& path, Reporter& reporter);

}  // namespace dyno
