#pragma once

#include <cstdint>

#include "base/os/files.h"

namespace dyno {

enum class StandardStream : uint8_t { kInput, kOutput, kError };

bool is_terminal(StandardStream stream);

// Whether the stream is a terminal that understands escape sequences, such as erasing a line.
bool takes_escape_sequences(StandardStream stream);

// Whether the stream takes escape sequences and the user has not set NO_COLOR.
bool takes_colour(StandardStream stream);

// The terminal's width in columns, or 0 if the stream is not a terminal.
int terminal_width(StandardStream stream);

// A path from which standard input can be read like a file.
Path standard_input_path();

}  // namespace dyno
