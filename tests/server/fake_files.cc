#include "tests/server/fake_files.h"

#include <algorithm>
#include <utility>

#include "metrics/status_macros.h"

namespace recmeter::server {
namespace {

// A disk overwrites this much wholly or not at all.
constexpr size_t kSectorBytes = 512;

std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/')); }

}  // namespace

class FakeFiles::Handle final : public File {
 public:
  Handle(FakeFiles& files, std::shared_ptr<Node> node) : files_(files), node_(std::move(node)) {}

  absl::StatusOr<int64_t> Write(int64_t offset, std::span<const std::string_view> pieces) override {
    const std::lock_guard lock(files_.mu_);
    RECMETER_RETURN_IF_ERROR(files_.Step());
    std::string bytes;
    for (const std::string_view piece : pieces) bytes += piece;
    if (bytes.empty()) return 0;
    std::string& cache = node_->cache;
    const bool in_one_sector = offset + bytes.size() <= std::min(cache.size(), kSectorBytes);
    if (files_.short_writes_ && !in_one_sector && files_.Below(2) == 0) bytes.resize(1 + files_.Below(bytes.size()));
    if (const int64_t excess = offset + std::ssize(bytes) - std::ssize(cache) - files_.Room(); excess > 0) {
      if (excess >= std::ssize(bytes)) return absl::ResourceExhaustedError("No space left on device");
      bytes.resize(bytes.size() - excess);
    }
    cache.resize(std::max(cache.size(), offset + bytes.size()));
    cache.replace(offset, bytes.size(), bytes);
    node_->dirty_from = std::min<size_t>(node_->dirty_from, offset);
    return std::ssize(bytes);
  }

  absl::Status Read(int64_t offset, std::span<char> out) override {
    std::unique_lock lock(files_.mu_);
    if (const std::function<void()> hook = files_.before_read_) {
      lock.unlock();
      hook();
      lock.lock();
    }
    RECMETER_RETURN_IF_ERROR(files_.Alive());
    if (offset + out.size() > node_->cache.size()) return absl::UnavailableError("a read past the end");
    node_->cache.copy(out.data(), out.size(), offset);
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Size() override {
    const std::lock_guard lock(files_.mu_);
    return std::ssize(node_->cache);
  }

  absl::Status Truncate(int64_t bytes) override {
    const std::lock_guard lock(files_.mu_);
    RECMETER_RETURN_IF_ERROR(files_.Step());
    node_->cache.resize(bytes);
    node_->dirty_from = std::min<size_t>(node_->dirty_from, bytes);
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    const std::lock_guard lock(files_.mu_);
    RECMETER_RETURN_IF_ERROR(files_.Step());
    const size_t from = std::min(std::exchange(node_->dirty_from, std::string::npos), node_->cache.size());
    if (std::exchange(files_.fail_next_sync_, false)) return absl::UnavailableError("cannot sync: Input/output error");
    node_->disk.resize(from);
    node_->disk += node_->cache.substr(from);
    return absl::OkStatus();
  }

 private:
  FakeFiles& files_;
  const std::shared_ptr<Node> node_;
};

void FakeFiles::ShortenWrites() {
  const std::lock_guard lock(mu_);
  short_writes_ = true;
}

void FakeFiles::SetCapacity(int64_t bytes, bool announced) {
  const std::lock_guard lock(mu_);
  capacity_ = bytes;
  announced_ = announced;
}

void FakeFiles::FailNextSync() {
  const std::lock_guard lock(mu_);
  fail_next_sync_ = true;
}

void FakeFiles::DieAfter(int64_t steps) {
  const std::lock_guard lock(mu_);
  steps_left_ = steps;
}

bool FakeFiles::IsDead() {
  const std::lock_guard lock(mu_);
  return !Alive().ok();
}

void FakeFiles::BeforeRead(std::function<void()> hook) {
  const std::lock_guard lock(mu_);
  before_read_ = std::move(hook);
}

void FakeFiles::Revive(bool power_cut) {
  const std::lock_guard lock(mu_);
  steps_left_ = INT64_MAX;
  if (!power_cut) return;
  // Each name ends up as it was synced or as it is.
  for (const auto& [path, node] : synced_nodes_) {
    if (Below(2) == 0) nodes_[path] = node;
  }
  std::erase_if(nodes_, [&](const auto& entry) { return !synced_nodes_.contains(entry.first) && Below(2) == 0; });
  for (const auto& [path, node] : nodes_) LoseUnsyncedBytes(*node);
  synced_nodes_ = nodes_;
}

void FakeFiles::LoseUnsyncedBytes(Node& node) {
  if (node.cache.size() == node.disk.size() && node.disk.size() <= kSectorBytes) {
    if (Below(2) == 0) node.disk = node.cache;
  } else if (node.dirty_from <= node.cache.size() && Below(4) != 0) {
    std::string tail = node.cache.substr(node.dirty_from);
    if (Below(2) == 0) tail.resize(Below(tail.size() + 1));
    if (!tail.empty() && Below(2) == 0) {
      const size_t begin = Below(tail.size());
      const bool zeros = Below(2) == 0;
      for (size_t i = begin; i < std::min(tail.size(), begin + 512); ++i) {
        tail[i] = zeros ? '\0' : static_cast<char>(random_());
      }
    }
    node.disk.resize(node.dirty_from);
    node.disk += tail;
  }
  node.cache = node.disk;
  node.dirty_from = std::string::npos;
}

std::map<std::string, std::string> FakeFiles::Contents() {
  const std::lock_guard lock(mu_);
  std::map<std::string, std::string> contents;
  for (const auto& [path, node] : nodes_) {
    if (!node->folder) contents[path] = node->cache;
  }
  return contents;
}

void FakeFiles::Edit(const std::string& path, const std::function<void(std::string&)>& edit) {
  const std::lock_guard lock(mu_);
  std::shared_ptr<Node>& node = nodes_[path];
  if (!node) node = std::make_shared<Node>();
  edit(node->cache);
  node->disk = node->cache;
  synced_nodes_[path] = node;
}

absl::StatusOr<std::shared_ptr<File>> FakeFiles::Open(const std::string& path, Mode mode) {
  const std::lock_guard lock(mu_);
  RECMETER_RETURN_IF_ERROR(Alive());
  if (!nodes_.contains(path)) {
    if (mode != Mode::kCreate || !nodes_.contains(FolderOf(path))) return absl::NotFoundError("no file " + path);
    RECMETER_RETURN_IF_ERROR(Step());
    nodes_[path] = std::make_shared<Node>();
  }
  return std::make_shared<Handle>(*this, nodes_[path]);
}

absl::StatusOr<std::vector<std::string>> FakeFiles::List(const std::string& folder) {
  const std::lock_guard lock(mu_);
  RECMETER_RETURN_IF_ERROR(Alive());
  if (!nodes_.contains(folder)) return absl::NotFoundError("no folder " + folder);
  std::vector<std::string> names;
  for (const auto& [path, node] : nodes_) {
    if (FolderOf(path) == folder) names.push_back(path.substr(folder.size() + 1));
  }
  return names;
}

absl::Status FakeFiles::MakeFolder(const std::string& folder) {
  const std::lock_guard lock(mu_);
  RECMETER_RETURN_IF_ERROR(Step());
  nodes_.try_emplace(folder, std::make_shared<Node>(Node{.folder = true}));
  return absl::OkStatus();
}

absl::Status FakeFiles::Remove(const std::string& path) {
  const std::lock_guard lock(mu_);
  RECMETER_RETURN_IF_ERROR(Step());
  nodes_.erase(path);
  return absl::OkStatus();
}

absl::Status FakeFiles::SyncFolder(const std::string& folder) {
  const std::lock_guard lock(mu_);
  RECMETER_RETURN_IF_ERROR(Step());
  std::erase_if(synced_nodes_, [&](const auto& entry) {
    const bool in_removed_folder = FolderOf(FolderOf(entry.first)) == folder && !nodes_.contains(FolderOf(entry.first));
    return FolderOf(entry.first) == folder || in_removed_folder;
  });
  for (const auto& [path, node] : nodes_) {
    if (FolderOf(path) == folder) synced_nodes_[path] = node;
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> FakeFiles::FreeBytes(const std::string& /*folder*/) {
  const std::lock_guard lock(mu_);
  return announced_ ? Room() : INT64_MAX;
}

absl::Status FakeFiles::Alive() const {
  return steps_left_ < 0 ? absl::UnavailableError("the machine is dead") : absl::OkStatus();
}

absl::Status FakeFiles::Step() {
  --steps_left_;
  return Alive();
}

int64_t FakeFiles::Room() const {
  int64_t room = capacity_;
  for (const auto& [path, node] : nodes_) room -= std::ssize(node->cache);
  return std::max<int64_t>(room, 0);
}

}  // namespace recmeter::server
