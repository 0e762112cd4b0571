#pragma once

#include <string>
#include <string_view>

// Keeps tokens and passwords that are part of a user's command out of everything that is printed or
// stored. The command itself still runs as it was typed.
namespace dyno {

// Notes the secrets in a command, so that they are hidden even where a program repeats them alone.
void remember_secrets_in(std::string_view command);
// Notes the secrets in the environment, which every child inherits.
void remember_secrets_in_environment();

// Replaces with "[key]" each remembered secret, in any encoding, and whatever has the form of one:
// the value of a flag, variable, field or header that is named like a token, key or password, a
// URL's password, and the tokens of well-known services.
std::string without_secrets(std::string_view text);

}  // namespace dyno
