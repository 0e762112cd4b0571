#pragma once

#include "render/table.h"
#include "results/result.h"

// The cells and notes that the pages of every command share.
namespace dyno {

// A report has a list of failures, apart from the notes.
enum class Failures { kNoted, kLeftOut };

// Comes before all else when a figure was disturbed, and is otherwise empty.
Page disturbance_page(const Run& run);
// A result's warnings, but for the one that this page gives.
std::vector<Warning> warnings_left_to_say(const Result& result);

// A number that follows from `result`, with the mark of a disturbed figure if that is one.
std::string marked_number(double number, const Result& result);
// "41.2", with a * if it was disturbed, or a dash for none.
std::string value_cell(const Result* result);
std::string interval_cell(const Result* result);

// A speed's share of its ceiling, and that share's interval.
std::string share_cell(const Result* result);
std::string share_interval_cell(const Result* result);

// "1 thread", "2 threads".
std::string counted(const std::string& count, std::string_view noun);

// A result's rates, and how it stands to its roof.
std::vector<Column> rate_columns();
std::vector<std::string> rate_cells(const Result& result);

std::vector<std::string> advice_notes(const Run& run);

// Each distinct failure and warning, once.
std::vector<std::string> problem_notes(const Run& run, Failures failures = Failures::kNoted);

}  // namespace dyno
