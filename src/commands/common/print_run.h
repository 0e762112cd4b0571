#pragma once

#include <string>

#include "base/json.h"
#include "base/reporter.h"
#include "render/table.h"
#include "results/run.h"

namespace dyno {

enum class Format { kTable, kJson, kJsonLines, kCsv, kMarkdown };

inline constexpr std::pair<std::string_view, Format> kFormats[] = {{"table", Format::kTable},
                                                                   {"json", Format::kJson},
                                                                   {"jsonl", Format::kJsonLines},
                                                                   {"csv", Format::kCsv},
                                                                   {"md", Format::kMarkdown}};

// Throws UsageError for an unknown name.
Format parse_format(std::string_view name);

std::string render_run(const Run& run, Format format, const TerminalStyle& style);

// Gives the width and the colour that suit standard output.
TerminalStyle output_style();

// Writes to standard output, and throws if not all of the text could be written, as on a full disk.
void print_output(std::string_view text, Reporter& reporter);

}  // namespace dyno
