#include "server/storage/data_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/storage/permissions.h"

namespace recmeter::server {
namespace {

// One is made for each recovery that begins, and all are removed when one ends.
constexpr std::array kRecoveryMarkers = {"/recovering.1", "/recovering.2"};

absl::StatusOr<Descriptor> Lock(const std::string& folder) {
  Descriptor lock(open((folder + "/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (lock.valid() && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  const int error = errno;
  if (error == EWOULDBLOCK) return absl::UnavailableError("another daemon is using the data folder " + Quote(folder));
  return absl::UnavailableError(
      absl::StrCat("cannot use the data folder ", Quote(folder), ": ", std::generic_category().message(error)));
}

bool IsRunId(const std::string& name) { return !name.empty() && std::ranges::all_of(name, absl::ascii_isxdigit); }

// A run is listed before its folder is made and until that is gone. So folders without a list mean that the list is
// lost, and a daemon that started anyway would give their names to new runs.
absl::StatusOr<std::unique_ptr<RunCatalogue>> OpenCatalogue(const StorageOptions& options) {
  const std::string path = options.data_dir + "/catalogue.db";
  const std::string runs = options.data_dir + "/runs";
  RECMETER_ASSIGN_OR_RETURN(const std::vector<std::string> folders, options.files->List(runs));
  if (std::ranges::none_of(folders, IsRunId)) return RunCatalogue::Open(path);
  // Opening would create it.
  if (std::error_code error; std::filesystem::file_size(path, error) > 0 && !error) {
    RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<RunCatalogue> catalogue, RunCatalogue::Open(path));
    RECMETER_ASSIGN_OR_RETURN(const std::vector<CatalogueEntry> listed, catalogue->List());
    if (!listed.empty()) return catalogue;
  }
  return absl::DataLossError(absl::StrCat("the catalogue ", Quote(path), " is missing or empty, but ", Quote(runs),
                                          " holds runs; restore the catalogue, or move that folder away to start "
                                          "without them"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<DataFolder>> DataFolder::Open(const StorageOptions& options) {
  const std::string& root = options.data_dir;
  std::error_code error;
  const bool created = std::filesystem::create_directories(root, error);
  if (error) {
    return absl::UnavailableError(absl::StrCat("cannot create the data folder ", Quote(root), ": ", error.message()));
  }
  if (created) RECMETER_RETURN_IF_ERROR(SystemFiles().SyncFolder(root + "/.."));
  RECMETER_ASSIGN_OR_RETURN(Descriptor lock, Lock(root));
  MakePrivate(root);
  RECMETER_RETURN_IF_ERROR(options.files->MakeFolder(root + "/runs"));
  RECMETER_ASSIGN_OR_RETURN(std::unique_ptr<RunCatalogue> catalogue, OpenCatalogue(options));
  RECMETER_RETURN_IF_ERROR(options.files->SyncFolder(root));
  return std::unique_ptr<DataFolder>(new DataFolder(options, std::move(lock), std::move(catalogue)));
}

DataFolder::DataFolder(const StorageOptions& options, Descriptor lock, std::unique_ptr<RunCatalogue> catalogue)
    : options_(options), lock_(std::move(lock)), catalogue_(std::move(catalogue)) {}

std::string DataFolder::RunFolder(const std::string& id) const { return options_.data_dir + "/runs/" + id; }

void DataFolder::ListLog(std::weak_ptr<SegmentLog> log) {
  const std::lock_guard lock(mu_);
  logs_.insert(std::move(log));
}

void DataFolder::UnlistLog(const std::weak_ptr<SegmentLog>& log) {
  const std::lock_guard lock(mu_);
  logs_.erase(log);
}

std::vector<std::shared_ptr<SegmentLog>> DataFolder::ListedLogs() {
  const std::lock_guard lock(mu_);
  std::vector<std::shared_ptr<SegmentLog>> logs;
  for (const std::weak_ptr<SegmentLog>& listed : logs_) {
    if (std::shared_ptr<SegmentLog> log = listed.lock()) logs.push_back(std::move(log));
  }
  return logs;
}

absl::StatusOr<std::vector<CatalogueEntry>> DataFolder::Runs() {
  RECMETER_ASSIGN_OR_RETURN(std::vector<CatalogueEntry> runs, catalogue_->List());
  std::set<std::string> ids;
  for (const CatalogueEntry& run : runs) {
    if (!IsRunId(run.id)) {
      return absl::DataLossError("the catalogue is damaged: it has the run id " + Quote(run.id));
    }
    ids.insert(run.id);
    if (!run.exists) ClearAway(run.id);
  }
  RECMETER_ASSIGN_OR_RETURN(const std::vector<std::string> folders, files().List(options_.data_dir + "/runs"));
  for (const std::string& id : folders) {
    if (!ids.contains(id)) Log(LogLevel::kWarning, Quote(RunFolder(id)) + " is not in the catalogue; it is left alone");
  }
  std::erase_if(runs, [](const CatalogueEntry& run) { return !run.exists; });
  return runs;
}

absl::Status DataFolder::BeginRun(const CatalogueEntry& run) {
  RECMETER_RETURN_IF_ERROR(catalogue_->Add(run));
  RECMETER_RETURN_IF_ERROR(files().MakeFolder(RunFolder(run.id)));
  return files().SyncFolder(options_.data_dir + "/runs");
}

absl::Status DataFolder::SetExists(const std::string& id, bool exists) { return catalogue_->SetExists(id, exists); }

void DataFolder::ClearAway(const std::string& id) {
  absl::Status status = RemoveFiles(id);
  if (status.ok()) status = catalogue_->Erase(id);
  if (!status.ok()) Log(LogLevel::kWarning, absl::StrCat(status.message(), "; the next start tries again"));
}

absl::Status DataFolder::RemoveFiles(const std::string& id) {
  const std::string folder = RunFolder(id);
  const absl::StatusOr<std::vector<std::string>> names = files().List(folder);
  if (!absl::IsNotFound(names.status())) {
    RECMETER_RETURN_IF_ERROR(names.status());
    for (const std::string& name : *names) RECMETER_RETURN_IF_ERROR(files().Remove(absl::StrCat(folder, "/", name)));
    RECMETER_RETURN_IF_ERROR(files().Remove(folder));
  }
  return files().SyncFolder(options_.data_dir + "/runs");
}

absl::StatusOr<bool> DataFolder::BeginRecovery(const std::string& id) const {
  for (const char* marker : kRecoveryMarkers) {
    if (files().Open(RunFolder(id) + marker, FileSystem::Mode::kRead).ok()) continue;
    // A disk too full for a marker is no reason to leave the run unread.
    files().Open(RunFolder(id) + marker, FileSystem::Mode::kCreate).IgnoreError();
    return marker != kRecoveryMarkers.front();
  }
  return absl::DataLossError(
      absl::StrCat("it is quarantined, since the daemon died twice while loading it; to retry, "
                   "remove ",
                   RunFolder(id), "/recovering.* and restart the daemon"));
}

void DataFolder::EndRecovery(const std::string& id) const {
  for (const char* marker : kRecoveryMarkers) files().Remove(RunFolder(id) + marker).IgnoreError();
}

}  // namespace recmeter::server
