#include "base/secrets.h"

#include <algorithm>
#include <cctype>
#include <mutex>
#include <set>
#include <vector>

#include "base/text.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS declares it nowhere.

namespace dyno {
namespace {

constexpr std::string_view kSecretMark = "[key]";
// A shorter value is hidden where it stands, and is too common to look for elsewhere. Servers that
// need no key are often given a placeholder in the environment, such as "lm-studio".
constexpr size_t kShortestTypedSecret = 6;
constexpr size_t kShortestInheritedSecret = 12;
constexpr size_t kShortestServiceToken = 24;
constexpr std::string_view kValueEnds = " \t\r\n'\"&;";

struct RememberedSecrets {
  std::mutex mutex;
  std::set<std::string, std::greater<>> values;  // A value comes before those that it starts with.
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

// As HF_TOKEN, --api-key and PGPASSWORD are, and HF_TOKEN_PATH and --max-tokens are not.
bool names_secret(std::string_view name) {
  constexpr std::string_view kEndings[] = {"token",  "password",    "passwd", "passphrase",
                                           "secret", "credentials", "apikey", "authorization"};
  constexpr std::string_view kLastWords[] = {"key", "keys", "pass", "auth", "pat", "hft"};
  const std::string lower = to_lower(name);
  const size_t last_word = lower.find_last_of("_-") + 1;
  return std::any_of(std::begin(kEndings), std::end(kEndings),
                     [&](std::string_view ending) { return lower.ends_with(ending); }) ||
         ((last_word > 0 || lower == "sshpass") &&
          std::count(std::begin(kLastWords), std::end(kLastWords),
                     lower == "sshpass" ? "pass" : lower.substr(last_word)) > 0);
}

// The value that `rest` starts with. `open_quote` is a quote that began just before its name.
std::string_view value_at(std::string_view rest, char open_quote) {
  const auto is_quote = [](char letter) { return letter == '\'' || letter == '"'; };
  if (!rest.empty() && is_quote(rest.front())) {
    open_quote = rest.front();
    rest.remove_prefix(1);
  }
  if (is_quote(open_quote))
    return rest.substr(0, rest.find_first_of(std::string{open_quote, '\n'}));
  size_t end = 0;
  while (end < rest.size() && kValueEnds.find(rest[end]) == std::string_view::npos) {
    end += rest[end] == '\\' ? 2 : 1;
  }
  return rest.substr(0, end);
}

std::string_view without_leading_spaces(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(' ')));
}

// In "USER:PASSWORD@HOST", from the colon on. After a scheme, a lone name may be a token too.
std::string_view password_at(std::string_view name, std::string_view rest) {
  constexpr size_t kLongestAuthority = 1024;
  const bool has_scheme = rest.starts_with("://");
  std::string_view authority = rest.substr(has_scheme ? 3 : 1, kLongestAuthority);
  authority = authority.substr(0, authority.find_first_of(" \t\r\n'\"/"));
  const size_t sign = authority.rfind('@');
  if (sign == std::string_view::npos) return {};
  const std::string_view login = authority.substr(0, sign);
  // A container image, as in "name:tag@sha256:...", has the same form.
  if (!has_scheme) return authority.substr(sign).starts_with("@sha") ? "" : login;
  const size_t colon = login.find(':');
  if (colon != std::string_view::npos) return login.substr(colon + 1);
  return name.starts_with("http") ? login : "";
}

// The secret that the word `name` is, or introduces. `before` and `rest` surround it.
std::string_view secret_at(std::string_view before, std::string_view name, std::string_view rest) {
  if ((name.starts_with("hf_") || name.starts_with("sk-")) &&
      name.size() >= kShortestServiceToken &&
      name.find_first_of("_-", name.size() - kShortestServiceToken / 2) == std::string_view::npos) {
    return name;
  }
  const char open_quote = before.empty() ? ' ' : before.back();
  // A dotted name is a model's metadata, such as tokenizer.ggml.add_bos_token.
  if (rest.starts_with('=') && names_secret(name) && open_quote != '.') {
    return value_at(rest.substr(1), open_quote);
  }
  const bool is_flag = name.starts_with('-') &&
                       (names_secret(name) || (name == "-p" && before.ends_with("sshpass ")));
  if (rest.starts_with(' ') && (is_flag || name == "Bearer" || name == "Basic")) {
    const std::string_view value = value_at(without_leading_spaces(rest), ' ');
    const bool is_header = before.ends_with(": ") || before.ends_with(':');
    return (is_flag && !value.starts_with("--")) || is_header ? value : "";
  }
  if (rest.starts_with(": ") && name.find('-') != std::string_view::npos && names_secret(name) &&
      !name.starts_with('-') && !to_lower(name).ends_with("authorization")) {
    return value_at(without_leading_spaces(rest.substr(1)), ' ');
  }
  return rest.starts_with(':') ? password_at(name, rest) : "";
}

// Each is a part of `text`, in order.
std::vector<std::string_view> find_secrets(std::string_view text) {
  std::vector<std::string_view> secrets;
  for (size_t start = 0; start < text.size();) {
    size_t end = start;
    while (end < text.size() && is_secret_name_letter(text[end])) ++end;
    const std::string_view secret =
        end == start
            ? ""
            : secret_at(text.substr(0, start), text.substr(start, end - start), text.substr(end));
    // A variable that a shell is yet to expand is no secret.
    if (secret.empty() || secret.starts_with('$') || secret == kSecretMark) {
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
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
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
    clean = replace_all(clean, secret, kSecretMark);
  }
  return clean;
}

}  // namespace dyno
