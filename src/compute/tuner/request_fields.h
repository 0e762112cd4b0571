#pragma once

#include "dyno/plans.h"

namespace dyno {

// A request as a profile holds it. In this form, kinds that a later version adds are kept too.
using RequestField = std::variant<int64_t, std::string>;
using RequestFields = std::map<std::string, RequestField>;

RequestFields fields_of(const Request& request);
std::string describe(const RequestFields& fields);

}  // namespace dyno
