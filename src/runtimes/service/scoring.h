#pragma once

#include "protocol/messages.h"
#include "runtimes/service/session.h"

namespace dyno {

// Computes the log-probability of each token of a text, given those before it in its window.
protocol::Scored score_text(const protocol::Score& request, Session& session);

}  // namespace dyno
