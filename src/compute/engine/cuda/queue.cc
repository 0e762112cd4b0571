#include "compute/engine/cuda/queue.h"

#include <bit>

#include "base/units.h"

namespace dyno::cuda {
namespace {

constexpr size_t kMaxRecordings = 16;
// Larger copies, such as those of weights, go from pageable memory. Pinned memory cannot be
// swapped, so no more than twice this waits in it.
constexpr int64_t kMaxStagedBytes = 16 * kMebibyte;

}  // namespace

void Queue::add(Command command) {
  pending_.push_back(std::move(command));
  ++revision_;
}

const int* Queue::add_table(const std::vector<int>& table) {
  // Layers with the same sliding window have the same table, and share it.
  size_t index = 0;
  while (index < used_tables_ && tables_[index].content != table) ++index;
  if (index == tables_.size()) tables_.push_back({Scratch<int>(memory_)});
  const int* address = tables_[index].buffer.reserve(std::ssize(table));
  if (index == used_tables_) {
    tables_[used_tables_++].content = table;
    ++transfers_;
  }
  return address;
}

int* Queue::counters(int64_t count) {
  if (count > std::ssize(counters_)) {
    const uint64_t size = std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(count, 1024)));
    counters_ = {memory_.take<int>(static_cast<int64_t>(size)), size};
    // No pending launch uses the new buffer, so this may go ahead of them.
    stream_.clear(counters_.data(), static_cast<int64_t>(counters_.size_bytes()));
  }
  return counters_.data();
}

// A new key often gives the same launches. They then share a recording, and so a graph.
Recording Queue::keep(const std::vector<int64_t>& key, Commands commands) {
  const auto same = std::find_if(recordings_.begin(), recordings_.end(),
                                 [&](const auto& entry) { return *entry.second == commands; });
  Recording recording = same == recordings_.end()
                            ? std::make_shared<const Commands>(std::move(commands))
                            : same->second;
  if (recordings_.size() == kMaxRecordings) recordings_.pop_back();
  recordings_.emplace_front(key, recording);
  return recording;
}

void Queue::add_decode_step(const std::vector<int64_t>& key, const std::function<void()>& record) {
  if (timer_ != nullptr || gpu_.is_serial) return record();
  const auto known = std::find_if(recordings_.begin(), recordings_.end(),
                                  [&](const auto& entry) { return entry.first == key; });
  if (known != recordings_.end()) {
    add({.arguments = known->second});
  } else {
    const int64_t first = std::ssize(pending_);
    const int64_t transfers = transfers_;
    record();
    if (transfers_ != transfers) return;
    Commands own(pending_.begin() + first, pending_.end());
    pending_.erase(pending_.begin() + first, pending_.end());
    add({.arguments = keep(key, std::move(own))});
  }
  is_decode_step_ = true;
}

Transfer Queue::staged(const void* host, void* device, int64_t bytes) {
  return {device, std::memcpy(staging_.take(bytes), host, static_cast<size_t>(bytes)), bytes};
}

Commands Queue::take_table_uploads() {
  Commands uploads;
  for (size_t index = 0; index < used_tables_; ++index) {
    auto& [buffer, content] = tables_[index];
    uploads.push_back({.arguments = staged(content.data(), buffer.reserve(0),
                                           std::ssize(content) * int64_t{sizeof(int)})});
  }
  used_tables_ = 0;
  return uploads;
}

void Queue::write(const void* host, void* device, int64_t bytes) {
  if (bytes == 0) return;
  if (staging_.used_bytes() + bytes > kMaxStagedBytes) finish();
  ++transfers_;
  if (bytes <= kMaxStagedBytes) return add({.arguments = staged(host, device, bytes)});
  // The caller reuses its buffer, and CUDA does not promise to have staged a pageable one.
  stream_.copy({device, host, bytes});
  stream_.wait();
  ++revision_;
}

void Queue::clear(void* device, int64_t bytes) {
  finish();
  stream_.clear(device, bytes);
  ++revision_;
}

void Queue::read(const void* device, void* host, int64_t bytes) {
  if (bytes > kMaxStagedBytes) {
    finish();
    stream_.copy({host, device, bytes, cudaMemcpyDeviceToHost});
    return stream_.wait();
  }
  void* pinned = staging_.take(bytes);
  pending_.push_back({.arguments = Transfer{pinned, device, bytes, cudaMemcpyDeviceToHost}});
  finish();
  std::memcpy(host, pinned, static_cast<size_t>(bytes));
}

void Queue::finish() {
  ++transfers_;
  Commands commands = take_table_uploads();
  commands.insert(commands.end(), pending_.begin(), pending_.end());
  pending_.clear();
  if (std::exchange(is_decode_step_, false)) {
    stream_.issue_as_graph(std::move(commands));
  } else {
    stream_.issue(commands);
  }
  stream_.wait();
  staging_.reuse();
}

double Queue::seconds_of(const std::function<void()>& work) {
  finish();
  work();
  is_decode_step_ = false;
  stream_.issue(take_table_uploads());
  return stream_.seconds_of(std::exchange(pending_, {}));
}

void Queue::end_of(Operation operation) {
  if (timer_ == nullptr) return;
  finish();
  timer_->charge(operation);
}

}  // namespace dyno::cuda
