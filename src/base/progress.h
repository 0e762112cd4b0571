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

}  // namespace dyno
