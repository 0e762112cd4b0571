#include "base/secrets.h"

#include <algorithm>
#include <cctype>
#include <mutex>
#include <set>
#include <vector>

#include "base/echoed_secret.h"
#include "base/os/process.h"
#include "base/text.h"

namespace dyno {
namespace {

constexpr std::string_view kSecretMark = "[key]";
// A shorter secret in a command is hidden there, but is too common to search for in other text.
constexpr size_t kShortestTypedSecret = 6;
// The minimum is higher for the environment, which often holds a placeholder key such as
// "lm-studio" for a server that needs none.
constexpr size_t kShortestInheritedSecret = 12;
// A word that starts with "hf_" or "sk-" is taken for a token from this length on.
constexpr size_t kShortestServiceToken = 24;
constexpr std::string_view kBlanks = " \t\r\n";

struct RememberedSecrets {
  std::mutex mutex;
  // In descending order, a secret is replaced before any other that is a prefix of it.
  std::set<std::string, std::greater<>> values;
};

RememberedSecrets& remembered() {
  static RememberedSecrets secrets;
  return secrets;
}

void remember(std::string_view value, size_t shortest) {
  const std::lock_guard lock(remembered().mutex);
  if (value.size() >= shortest) remembered().values.emplace(value);
}

bool is_secret_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '-';
}

bool is_quote_mark(char letter) {
  return letter == '\'' || letter == '"';
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// HF_TOKEN_2, --api-key and PGPASSWORD name secrets. HF_TOKEN_PATH and --max-tokens do not.
bool names_secret(std::string_view name) {
  constexpr std::string_view kEndings[] = {"token",         "password", "passwd",      "passphrase",
                                           "secret",        "sshpass",  "credentials", "apikey",
                                           "authorization", "cookie",   "signature"};
  const std::string lower = to_lower(name.substr(0, name.find_last_not_of("0123456789_") + 1));
  const size_t last_word = lower.find_last_of("_-") + 1;
  return std::any_of(std::begin(kEndings), std::end(kEndings),
                     [&](std::string_view ending) { return lower.ends_with(ending); }) ||
         is_one_of(lower, {"pass", "pw"}) ||
         (last_word > 0 &&
          is_one_of(std::string_view(lower).substr(last_word),
                    {"key", "keys", "pass", "pw", "pwd", "auth", "pat", "hft", "creds"}));
}

bool is_word_end(std::string_view rest) {
  return rest.empty() || kBlanks.find(rest.front()) != std::string_view::npos;
}

// After a value's closing quote, punctuation belongs to the JSON or the script around it.
bool ends_value(std::string_view rest, bool follows_quote) {
  constexpr std::string_view kPunctuation = ",;)]}";
  return is_word_end(rest) ||
         (follows_quote && kPunctuation.find(rest.front()) != std::string_view::npos);
}

// Returns the value at the start of `rest`, up to the end of its shell word and without its quotes.
// `open_quote` is the character before the value's name, which may be a quote that is still open.
std::string_view value_at(std::string_view rest, char open_quote) {
  char quote = is_quote_mark(open_quote) ? open_quote : '\0';
  size_t start = 0;
  size_t end = 0;
  for (size_t index = 0; index < rest.size() && rest[index] != '\n'; ++index) {
    const char letter = rest[index];
    if (quote == '\0' && ends_value(rest.substr(index), index > end)) break;
    const bool opens = quote == '\0' && is_quote_mark(letter);
    // A quote that ends the word closes one that began before the name's own word.
    if (opens && index > 0 && is_word_end(rest.substr(index + 1))) break;
    if (opens || letter == quote) {
      quote = opens ? letter : '\0';
      if (opens && end == 0) start = index + 1;
      continue;
    }
    if (letter == '\\' && quote != '\'') ++index;
    end = index + 1;
  }
  return end > start ? rest.substr(start, end - start) : "";
}

std::string_view without_leading_blanks(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('\t') || text.starts_with("\\\n")) {
    text.remove_prefix(text.front() == '\\' ? 2 : 1);
  }
  return text;
}

bool is_number(std::string_view text) {
  return text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Finds the password in "USER:PASSWORD@HOST" or in a URL. `name` is the user or the scheme, and
// `rest` starts at the colon after it. In an HTTP URL, a user with no password may be a token.
std::string_view password_at(std::string_view name, std::string_view rest) {
  constexpr size_t kLongestAuthority = 1024;
  const bool has_scheme = rest.starts_with("://");
  std::string_view word = rest.substr(has_scheme ? 3 : 1, kLongestAuthority);
  word = word.substr(0, word.find_first_of(" \t\r\n'\""));
  std::string_view authority = word.substr(0, word.find('/'));
  // Text after a colon that is not a port number is a password, even one with a slash in it.
  if (const size_t colon = authority.rfind(':');
      has_scheme && colon != std::string_view::npos && !is_number(authority.substr(colon + 1))) {
    if (authority.find('@') == std::string_view::npos) authority = word;
  }
  const size_t sign = authority.rfind('@');
  if (sign == std::string_view::npos) return {};
  const std::string_view login = authority.substr(0, sign);
  // A container image, as in "name:tag@sha256:...", has the same form.
  if (!has_scheme) return authority.substr(sign).starts_with("@sha") ? "" : login;
  const size_t colon = login.find(':');
  if (colon != std::string_view::npos) return login.substr(colon + 1);
  return name.starts_with("http") ? login : "";
}

// Finds the secret that the flag `name` takes, if any. `rest` follows the flag.
std::string_view flag_secret(std::string_view before, std::string_view name,
                             std::string_view rest) {
  const bool is_sshpass = name.starts_with("-p") && before.ends_with("sshpass ");
  const bool takes_secret = is_sshpass || names_secret(name);
  if (!takes_secret && name != "-u" && name != "-U" && !name.ends_with("-user")) return {};
  if (is_sshpass && name.size() > 2) {
    return value_at({name.data() + 2, name.size() - 2 + rest.size()}, ' ');
  }
  if (!before.empty() && is_quote_mark(before.back()) && rest.starts_with(before.back())) {
    rest.remove_prefix(1);
    if (rest.starts_with(',')) rest.remove_prefix(1);
  } else if (without_leading_blanks(rest).size() == rest.size() && !rest.starts_with('=')) {
    return {};
  }
  const bool is_joined = rest.starts_with('=');
  const std::string_view value =
      is_joined ? value_at(rest.substr(1), before.empty() ? ' ' : before.back())
                : value_at(without_leading_blanks(rest), ' ');
  if (takes_secret) return is_joined || !value.starts_with("--") ? value : "";
  // "--user NAME:PASSWORD" holds a secret, but a container's "--user 1000:1000" does not.
  const size_t colon = value.find(':');
  if (colon == std::string_view::npos || is_number(value.substr(0, colon))) return {};
  return value.substr(colon + 1);
}

// `rest` follows the colon after a header's name, or after a key of JSON or YAML.
std::string_view field_secret(std::string_view rest) {
  rest = without_leading_blanks(rest);
  const bool is_quoted = !rest.empty() && is_quote_mark(rest.front());
  const char quote = is_quoted ? rest.front() : ' ';
  if (is_quoted) rest.remove_prefix(1);
  const std::string_view first_word = rest.substr(0, rest.find_first_of(kBlanks));
  if (is_one_of(to_lower(first_word), {"bearer", "basic", "token"})) {
    rest = without_leading_blanks(rest.substr(first_word.size()));
  }
  return rest.substr(0, rest.find_first_of(is_quoted ? std::string{quote, '\n'} : " \t\r\n'\""));
}

// `rest` follows the equals sign after a variable's name, or after a parameter's in a URL.
std::string_view assigned_secret(std::string_view before, std::string_view name,
                                 std::string_view rest) {
  if (before.ends_with('?') || (before.ends_with('&') && !before.ends_with("&&"))) {
    const bool is_secret = names_secret(name) || is_one_of(name, {"key", "sig", "auth"});
    return is_secret ? rest.substr(0, rest.find_first_of(" \t\r\n'\"&#")) : "";
  }
  // A dotted name is a model's metadata, such as tokenizer.ggml.add_bos_token.
  if (before.ends_with('.') || !names_secret(name)) return {};
  return value_at(rest, before.empty() ? ' ' : before.back());
}

// Finds the secret that the word `name` is, or introduces. `before` and `rest` surround it.
std::string_view secret_at(std::string_view before, std::string_view name, std::string_view rest) {
  if ((name.starts_with("hf_") || name.starts_with("sk-")) &&
      name.size() >= kShortestServiceToken &&
      name.find_first_of("_-", name.size() - kShortestServiceToken / 2) == std::string_view::npos) {
    return name;
  }
  if (name.starts_with('-')) return flag_secret(before, name, rest);
  // These two introduce a credential in a header of any name.
  if (is_one_of(name, {"Bearer", "Basic"}) && rest.starts_with(' ') &&
      (before.ends_with(": ") || before.ends_with(':'))) {
    return field_secret(rest);
  }
  const char previous = before.empty() ? ' ' : before.back();
  if (rest.starts_with('=')) return assigned_secret(before, name, rest.substr(1));
  const bool is_quoted_key =
      is_quote_mark(previous) && rest.starts_with(std::string{previous, ':'});
  if (!is_quoted_key && !rest.starts_with(':')) return {};
  // In a message, a lone word before a colon is prose, as in "unknown token: x".
  const bool is_field = is_quote_mark(previous) ||
                        name.find_first_of("-_") != std::string_view::npos ||
                        is_one_of(to_lower(name), {"authorization", "cookie"});
  if (is_field && previous != '.' && names_secret(name)) {
    return field_secret(rest.substr(is_quoted_key ? 2 : 1));
  }
  return is_quoted_key ? "" : password_at(name, rest);
}

// $HF_TOKEN, ${token} and $(cat file) are not secrets until a shell expands them.
bool is_expansion(std::string_view value) {
  return value.starts_with("$(") || value.starts_with("${") ||
         (value.starts_with('$') &&
          value.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_", 1) == std::string_view::npos);
}

// Returns views into `text`, in the order in which they occur.
std::vector<std::string_view> find_secrets(std::string_view text) {
  std::vector<std::string_view> secrets;
  for (size_t start = 0; start < text.size();) {
    size_t end = start;
    while (end < text.size() && is_secret_name_letter(text[end])) ++end;
    const std::string_view secret =
        end == start
            ? ""
            : secret_at(text.substr(0, start), text.substr(start, end - start), text.substr(end));
    if (secret.empty() || is_expansion(secret) || secret == kSecretMark) {
      start = std::max(end, start + 1);
      continue;
    }
    secrets.push_back(secret);
    start = static_cast<size_t>(secret.data() - text.data()) + secret.size();
  }
  return secrets;
}

}  // namespace

void remember_secrets_in(std::string_view command) {
  for (const std::string_view secret : find_secrets(command)) {
    remember(secret, kShortestTypedSecret);
  }
}

void remember_secrets_in_environment() {
  for (const std::string_view variable : environment_entries()) {
    const size_t equals = variable.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string_view value = trim(variable.substr(equals + 1));
    if (names_secret(variable.substr(0, equals)) && !value.starts_with('/')) {
      remember(value, kShortestInheritedSecret);
    } else if (value.find("://") != std::string_view::npos) {
      remember_secrets_in(value);
    }
  }
}

std::string without_secrets(std::string_view text) {
  std::string clean;
  size_t copied = 0;
  for (const std::string_view secret : find_secrets(text)) {
    const auto start = static_cast<size_t>(secret.data() - text.data());
    clean.append(text.substr(copied, start - copied)).append(kSecretMark);
    copied = start + secret.size();
  }
  clean.append(text.substr(copied));
  const std::lock_guard lock(remembered().mutex);
  for (const std::string& secret : remembered().values) {
    if (clean.size() >= secret.size()) clean = redacted(std::move(clean), secret);
  }
  return clean;
}

}  // namespace dyno
