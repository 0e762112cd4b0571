#pragma once

#include "commands/report/reported_run.h"

namespace dyno {

// Renders the report as one file that needs no network. With `private_names`, it is anonymized: it
// holds neither those nor any other host name, user name or path.
std::string render_html(const Report& report,
                        const std::optional<std::vector<std::string>>& private_names);

}  // namespace dyno
