#include "base/sha256.h"

#include <openssl/evp.h>

#include <array>

#include "base/error.h"
#include "base/mapped_file.h"

namespace dyno {

std::string sha256_of_file(const Path& path) {
  const MappedFile file(path);
  std::array<unsigned char, 32> digest{};
  if (EVP_Digest(file.bytes().data(), file.bytes().size(), digest.data(), nullptr, EVP_sha256(),
                 nullptr) != 1) {
    throw Error("OpenSSL could not compute the SHA-256 of {}", path.string());
  }
  std::string hexadecimal;
  for (const unsigned char byte : digest) hexadecimal += fmt::format("{:02x}", byte);
  return hexadecimal;
}

}  // namespace dyno
