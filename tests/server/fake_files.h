#pragma once

// A file system in memory that a test can fill, break and cut the power of.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>

#include "server/storage/file_system.h"

namespace recmeter::server {

class FakeFiles final : public FileSystem {
 public:
  explicit FakeFiles(uint64_t seed = 1) : random_(seed) {}

  // A write then takes only a random part of its bytes.
  void ShortenWrites();
  // Writes fail once the files would have more bytes. Unless `announced`, FreeBytes gives no warning.
  void SetCapacity(int64_t bytes, bool announced);
  // As on Linux, the bytes that it should have written still read back, and no later sync writes them.
  void FailNextSync();
  // After so many more changes or syncs, every call fails until Revive.
  void DieAfter(int64_t steps);
  bool IsDead();
  // Every read calls it first. Null ends that.
  void BeforeRead(std::function<void()> hook);
  // With `power_cut`, any unsynced byte, creation or removal may be lost, and bytes may be scrambled.
  void Revive(bool power_cut);

  // Of every file, by path.
  std::map<std::string, std::string> Contents();
  // Changes a file, cache and disk alike. It is created if need be.
  void Edit(const std::string& path, const std::function<void(std::string&)>& edit);

  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path, Mode mode) override;
  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) override;
  absl::Status MakeFolder(const std::string& folder) override;
  absl::Status Remove(const std::string& path) override;
  absl::Status SyncFolder(const std::string& folder) override;
  absl::StatusOr<int64_t> FreeBytes(const std::string& folder) override;

 private:
  class Handle;
  struct Node {
    bool folder = false;
    std::string cache;
    std::string disk;
    size_t dirty_from = std::string::npos;
  };
  using Nodes = std::map<std::string, std::shared_ptr<Node>>;

  absl::Status Alive() const;
  absl::Status Step();
  int64_t Room() const;
  size_t Below(size_t bound) { return random_() % bound; }
  void LoseUnsyncedBytes(Node& node);

  std::mutex mu_;
  std::mt19937_64 random_;
  Nodes nodes_;
  Nodes synced_nodes_;
  bool short_writes_ = false;
  int64_t capacity_ = INT64_MAX;
  bool announced_ = false;
  bool fail_next_sync_ = false;
  int64_t steps_left_ = INT64_MAX;
  std::function<void()> before_read_;
};

}  // namespace recmeter::server
