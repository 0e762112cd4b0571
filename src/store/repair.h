#pragma once

#include "base/os/files.h"

namespace dyno {

// To be held for as long as the database at `path` is open. SQLite finds a journal by the file's
// name, so a file may be replaced only while nobody has it open.
FileDescriptor hold_in_place(const Path& path);

// Keeps a damaged database under another name, and puts one in its place with all the runs that
// can still be read. Does nothing to a sound one, as when another command was first.
void set_aside_if_damaged(const Path& path);

}  // namespace dyno
