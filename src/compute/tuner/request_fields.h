#pragma once

#include "dyno/plans.h"

namespace dyno {

// A profile stores a request as named fields, so that rewriting the file keeps the kinds of request
// that only a later version knows.
using RequestField = std::variant<int64_t, std::string>;
using RequestFields = std::map<std::string, RequestField>;

RequestFields fields_of(const Request& request);
std::string describe(const RequestFields& fields);

}  // namespace dyno
