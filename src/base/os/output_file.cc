#include "base/os/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace dyno {

OutputFile::OutputFile(Path path, Mode mode)
    : path_(std::move(path)),
      file_(
          open(path_.c_str(),
               O_WRONLY | O_CREAT | O_CLOEXEC | O_APPEND | (mode == Mode::kTruncate ? O_TRUNC : 0),
               0666)) {
  if (!file_.is_open()) throw_unwritable(path_, errno);
}

void OutputFile::write(std::string_view bytes) const {
  write_all(file_, bytes, path_);
}

int64_t OutputFile::size() const {
  struct stat status {};
  if (fstat(file_.number(), &status) != 0) throw_unwritable(path_, errno);
  return status.st_size;
}

void OutputFile::truncate(int64_t bytes) const {
  if (ftruncate(file_.number(), bytes) != 0) throw_unwritable(path_, errno);
}

void OutputFile::flush_to_disk() const {
  if (fsync(file_.number()) != 0) throw_unwritable(path_, errno);
}

void create_private_folder(const Path& folder) {
  mkdir(folder.c_str(), S_IRWXU);
}

}  // namespace dyno
