#include "server/run/row_shelf.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/storage/table_file.h"

namespace recmeter::server {
namespace {

constexpr const char* kKeptSuffix = ".kept";
// Rows without ids serve only for curves, so they have this part of the room to themselves, and displace no others.
constexpr int64_t kPartsOfTheShelf = 16;

std::string KeptFileName(const RowShelf::Label& label) {
  return absl::StrCat(std::chrono::nanoseconds(label.sealed.time_since_epoch()).count(), kKeptSuffix);
}

// Windows and logs always have the other half.
int64_t ShelfBytes(const Limits& limits, bool on_disk) {
  int64_t all = on_disk ? limits.disk_bytes : limits.host_memory_bytes;
  if (all == 0) all = on_disk ? INT64_MAX : cpu::MachineBytes();
  return std::min(limits.kept_bytes, all / 2);
}

}  // namespace

KeptRows::KeptRows(DataFolder& folder, std::string path, int64_t bytes)
    : bytes_(bytes), folder_(&folder), path_(std::move(path)) {
  folder_->log_bytes() += bytes_;
}

KeptRows::~KeptRows() {
  if (folder_ == nullptr) return;
  // One that stays is taken up at the next start, and displaced again.
  if (discarded_) folder_->files().Remove(path_).IgnoreError();
  folder_->log_bytes() -= bytes_;
}

absl::StatusOr<kept::TableReader> KeptRows::Open() const {
  if (folder_ != nullptr) return OpenTable(folder_->files(), path_);
  return kept::TableReader{table_.rows, [columns = table_.columns](kept::ColumnName name) -> kept::Column {
                             const auto found = columns.find(name);
                             return found == columns.end() ? nullptr : found->second;
                           }};
}

RowShelf::RowShelf(const Limits& limits, DataFolder* folder, HostOf host_of)
    : limits_(limits), folder_(folder), host_of_(std::move(host_of)), bytes_(ShelfBytes(limits, folder != nullptr)) {}

std::string RowShelf::Rule(const Limits& limits) {
  return absl::StrCat("the daemon keeps the rows of the latest ", limits.kept_evaluations,
                      " evaluations of a name (--max-kept-evaluations), or of 1 without ids, in up to ",
                      limits.kept_bytes, " bytes for all runs (--max-kept-bytes) and half of its disk or memory limit");
}

int64_t RowShelf::Room(bool has_ids) const {
  return has_ids ? bytes_ - bytes_ / kPartsOfTheShelf : bytes_ / kPartsOfTheShelf;
}

absl::StatusOr<std::weak_ptr<const KeptRows>> RowShelf::Keep(const Label& label, kept::Table table) {
  const int64_t bytes = table.Bytes();
  if (limits_.kept_evaluations == 0 || bytes > Room(label.has_ids)) {
    return absl::ResourceExhaustedError(absl::StrCat("they take ", bytes, " bytes, and ", Rule(limits_)));
  }
  const auto make_room = [&](std::shared_ptr<KeptRows> rows) {
    std::vector<Item> displaced;  // They are freed without the lock.
    const std::lock_guard lock(mu_);
    displaced = Displaced(label, bytes);
    for (const Item& item : displaced) {
      item.rows->Discard();
      std::erase_if(items_, [&](const Item& other) { return other.rows == item.rows; });
    }
    if (rows) items_.push_back({label, std::move(rows)});
  };
  std::shared_ptr<KeptRows> rows;
  if (folder_ == nullptr) {
    rows = std::make_shared<KeptRows>(std::move(table));
  } else {
    RECMETER_RETURN_IF_ERROR(CheckDisk(label, bytes));
    make_room(nullptr);
    RECMETER_ASSIGN_OR_RETURN(rows, Write(label, table));
  }
  make_room(rows);
  return rows;
}

std::vector<RowShelf::Item> RowShelf::Displaced(const Label& label, int64_t bytes) {
  const std::string host = host_of_(label.run_id);
  std::ranges::stable_sort(items_, std::greater(), [](const Item& item) { return item.label.sealed; });
  // Newest first, the latest of each name get room before any earlier one does.
  std::vector<Item> latest;
  std::vector<Item> earlier;
  std::vector<Item> displaced;
  std::set<std::pair<std::string, std::string>> seen = {{host, label.name}};
  int64_t places = label.has_ids ? limits_.kept_evaluations - 1 : 0;
  for (const Item& item : items_) {
    if (item.label.has_ids != label.has_ids) continue;
    const std::pair key(host_of_(item.label.run_id), item.label.name);
    if (key == std::pair(host, label.name) && places-- <= 0) {
      displaced.push_back(item);
    } else {
      (seen.insert(key).second ? latest : earlier).push_back(item);
    }
  }
  int64_t room = Room(label.has_ids) - bytes;
  for (std::vector<Item>* items : {&latest, &earlier}) {
    for (Item& item : *items) {
      if (item.rows->bytes() <= room) {
        room -= item.rows->bytes();
      } else {
        displaced.push_back(std::move(item));
      }
    }
  }
  return displaced;
}

absl::Status RowShelf::CheckDisk(const Label& label, int64_t bytes) {
  int64_t freed = 0;
  std::unique_lock lock(mu_);
  for (const Item& item : Displaced(label, bytes)) freed += item.rows->bytes();
  lock.unlock();
  const int64_t total = folder_->log_bytes() - freed + bytes;
  if (limits_.disk_bytes > 0 && total > limits_.disk_bytes) {
    return LimitError(absl::StrCat("the data folder would take ", total, " bytes"), "disk_bytes", limits_.disk_bytes);
  }
  if (2 * bytes - freed > folder_->files().FreeBytes(folder_->RunFolder(label.run_id)).value_or(INT64_MAX)) {
    return absl::ResourceExhaustedError("they would take more than half of what is free on the disk");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<KeptRows>> RowShelf::Write(const Label& label, const kept::Table& table) const {
  FileSystem& files = folder_->files();
  const std::string folder = folder_->RunFolder(label.run_id);
  const std::string path = absl::StrCat(folder, "/", KeptFileName(label));
  const absl::StatusOr<int64_t> bytes = WriteTable(files, path, table);
  const absl::Status status = bytes.ok() ? files.SyncFolder(folder) : bytes.status();
  if (status.ok()) return std::make_shared<KeptRows>(*folder_, path, *bytes);
  files.Remove(path).IgnoreError();
  return status;
}

std::vector<std::weak_ptr<const KeptRows>> RowShelf::Adopt(const std::string& run_id,
                                                           const std::vector<Label>& labels) {
  std::vector<std::weak_ptr<const KeptRows>> adopted(labels.size());
  if (folder_ == nullptr) return adopted;
  FileSystem& files = folder_->files();
  const std::string folder = folder_->RunFolder(run_id);
  for (const std::string& name : files.List(folder).value_or(std::vector<std::string>())) {
    if (!name.ends_with(kKeptSuffix)) continue;
    const std::string path = absl::StrCat(folder, "/", name);
    const auto label = std::ranges::find(labels, name, KeptFileName);
    if (label == labels.end()) {
      // Its result never reached the log.
      files.Remove(path).IgnoreError();
      continue;
    }
    const absl::StatusOr<std::shared_ptr<File>> file = files.Open(path, FileSystem::Mode::kRead);
    const auto rows = std::make_shared<KeptRows>(*folder_, path, file.ok() ? (*file)->Size().value_or(0) : 0);
    adopted[label - labels.begin()] = rows;
    const std::lock_guard lock(mu_);
    items_.push_back({*label, rows});
  }
  return adopted;
}

void RowShelf::Discard(const std::weak_ptr<const KeptRows>& rows) {
  const std::shared_ptr<const KeptRows> held = rows.lock();
  if (held == nullptr) return;
  const std::lock_guard lock(mu_);
  const auto found = std::ranges::find(items_, held, &Item::rows);
  if (found == items_.end()) return;
  found->rows->Discard();
  items_.erase(found);
}

void RowShelf::Release(const std::string& run_id) {
  std::vector<Item> released;  // They are freed without the lock.
  const std::lock_guard lock(mu_);
  const auto own =
      std::partition(items_.begin(), items_.end(), [&](const Item& item) { return item.label.run_id != run_id; });
  std::move(own, items_.end(), std::back_inserter(released));
  items_.erase(own, items_.end());
}

}  // namespace recmeter::server
