#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "metrics/kept/table.h"
#include "server/base/limits.h"
#include "server/storage/data_folder.h"

namespace recmeter::server {

// The rows of one sealed evaluation, in memory or in a file. Thread-safe.
class KeptRows {
 public:
  explicit KeptRows(kept::Table table) : bytes_(table.Bytes()), table_(std::move(table)) {}
  // The file counts toward the folder's size while this lives.
  KeptRows(DataFolder& folder, std::string path, int64_t bytes);
  KeptRows(const KeptRows&) = delete;
  KeptRows& operator=(const KeptRows&) = delete;
  ~KeptRows();

  int64_t bytes() const { return bytes_; }

  absl::StatusOr<kept::TableReader> Open() const;

  // The file goes once nobody reads it.
  void Discard() { discarded_ = true; }

 private:
  const int64_t bytes_;
  const kept::Table table_;
  DataFolder* const folder_ = nullptr;
  const std::string path_;
  std::atomic<bool> discarded_ = false;
};

// Decides which evaluations of the daemon keep their rows, and owns those. Thread-safe.
//
// All rows take at most Limits::kept_bytes, and half of the disk or memory limit toward which they count. A sixteenth
// of that is for evaluations without ids, of which only the latest of a name stays. To make room, the oldest of those
// that are not the latest of their name go first, and then the oldest of the rest.
class RowShelf {
 public:
  struct Label {
    std::string run_id;
    std::string name;
    bool has_ids = false;
    std::chrono::system_clock::time_point sealed;  // It names the file.
  };

  // The id of the run that lists the evaluations of the run with that id.
  using HostOf = std::function<std::string(const std::string&)>;

  // Both outlive it and its rows. Without a `folder` the rows stay in memory.
  RowShelf(const Limits& limits, DataFolder* folder, HostOf host_of);

  // Lets older rows go to make room, unless a limit refuses these anyway, and waits for the disk.
  absl::StatusOr<std::weak_ptr<const KeptRows>> Keep(const Label& label, kept::Table table);

  // Takes up the files of a run that is being loaded, one result for each label, and removes its other files of rows.
  std::vector<std::weak_ptr<const KeptRows>> Adopt(const std::string& run_id, const std::vector<Label>& labels);

  void Discard(const std::weak_ptr<const KeptRows>& rows);

  // Forgets the rows of a run, and leaves their files.
  void Release(const std::string& run_id);

  // Says to a user which rows are kept.
  static std::string Rule(const Limits& limits);

 private:
  struct Item {
    Label label;
    std::shared_ptr<KeptRows> rows;
  };

  int64_t Room(bool has_ids) const;
  // The rows that `label` and its `bytes` would displace, and whether the disk would then have room.
  std::vector<Item> Displaced(const Label& label, int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status CheckDisk(const Label& label, int64_t bytes);
  absl::StatusOr<std::shared_ptr<KeptRows>> Write(const Label& label, const kept::Table& table) const;

  const Limits& limits_;
  DataFolder* const folder_;
  const HostOf host_of_;
  const int64_t bytes_;

  std::mutex mu_;
  std::vector<Item> items_ ABSL_GUARDED_BY(mu_);
};

}  // namespace recmeter::server
