#pragma once

#include "render/table.h"
#include "results/result.h"
#include "results/run.h"

// The cells and notes that the pages of every command share.
namespace dyno {

// An HTML report lists failures separately, and so leaves them out of its notes.
enum class Failures { kNoted, kLeftOut };

// This page opens the output when a figure was disturbed, and is otherwise empty.
Page disturbance_page(const Run& run);
// Gives a result's warnings, except the one that disturbance_page shows.
std::vector<Warning> warnings_left_to_say(const Result& result);

// Formats a number that was derived from `result`, with a * if the result was disturbed.
std::string marked_number(double number, const Result& result);
// Formats the value, with a * if it was disturbed. A missing value is a dash.
std::string value_cell(const Result* result);
std::string interval_cell(const Result* result);

// These format a speed's share of its ceiling, and that share's interval.
std::string share_cell(const Result* result);
std::string share_interval_cell(const Result* result);

// Gives "1 thread" or "2 threads".
std::string counted(const std::string& count, std::string_view noun);

// Gives the load of a `traffic` result, as in "4 users" or "0.5 req/s", and otherwise nothing.
std::string load_text(const Result& result);

// These show a result's GB/s and Gop/s, and its share of the roofline.
std::vector<Column> rate_columns();
std::vector<std::string> rate_cells(const Result& result);

std::vector<std::string> advice_notes(const Run& run);

// Lists each distinct failure and warning once.
std::vector<std::string> problem_notes(const Run& run, Failures failures = Failures::kNoted);

}  // namespace dyno
