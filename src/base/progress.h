#pragma once

#include <string_view>

// These functions write everything that goes to standard error.
namespace dyno {

// Shows a line that the next one replaces. It is shown only on a terminal.
void show_progress(std::string_view text);
void clear_progress();

void print_note(std::string_view text);
void print_warning(std::string_view text);
void print_error(std::string_view text);

// Whether this descriptor is a terminal that takes colour, and NO_COLOR is not set.
bool takes_colour(int descriptor);

// The terminal's width in columns; 0 when this descriptor is no terminal.
int terminal_width(int descriptor);

}  // namespace dyno
