#include "proto/ring/ring.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace recmeter::ring {
namespace {

static_assert(sizeof(Header) <= kAnswerOffset && sizeof(RecordHeader) <= kAlignment);

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kPrivateAndLazy = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

template <typename Word>
Word Load(Word& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

template <typename Word>
void Store(Word& word, Word value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

absl::Status CannotMap(int64_t bytes) {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot map a ring of ", bytes, " bytes: ", std::generic_category().message(errno)));
}

absl::Status Damaged(uint64_t sequence, const std::string& cause) {
  return absl::InvalidArgumentError(absl::StrCat("record ", sequence, " of the writer's ring is damaged: ", cause));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Ring>> Ring::Create(int64_t capacity_bytes) {
  const int64_t bytes = kFirstOffset + InPages(capacity_bytes);
  std::unique_ptr<Ring> ring(new Ring(-1));
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (static_cast<rlim_t>(bytes) <= limit.rlim_cur) {  // Past it, ftruncate would end the process.
    ring->file_ = memfd_create("recmeter-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (ring->file_ < 0 || ftruncate(ring->file_, bytes) != 0) return CannotMap(bytes);
    fcntl(ring->file_, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
  }
  if (absl::Status status = ring->Map(bytes); !status.ok()) return status;
  ring->header().version = kVersion;
  return ring;
}

absl::StatusOr<std::unique_ptr<Ring>> Ring::Open(int file, int64_t most_bytes) {
  std::unique_ptr<Ring> ring(new Ring(file));
  struct stat about{};
  struct statfs kind{};
  // Reading a file that had shrunk would end this process, and so could a hole in one of huge pages.
  const int seals = fcntl(file, F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || (fstatfs(file, &kind) == 0 && kind.f_type == HUGETLBFS_MAGIC)) {
    return absl::InvalidArgumentError("the ring is not a plain memfd that is sealed against shrinking");
  }
  const int64_t bytes = fstat(file, &about) == 0 ? std::min(about.st_size, most_bytes) : 0;
  if (bytes < kFirstOffset + kPageBytes || bytes % kPageBytes != 0) {
    return absl::InvalidArgumentError(absl::StrCat("no ring has ", bytes, " bytes"));
  }
  if (absl::Status status = ring->Map(bytes); !status.ok()) return status;
  if (const uint64_t version = ring->header().version; version != kVersion) {
    return absl::InvalidArgumentError(absl::StrCat("the ring has version ", version, ", not ", kVersion));
  }
  return ring;
}

Ring::~Ring() {
  if (data_ != nullptr) munmap(data_, bytes_);
  CloseFile();
}

absl::Status Ring::Map(int64_t bytes) {
  void* const data = mmap(nullptr, bytes, kReadWrite, file_ < 0 ? kPrivateAndLazy : MAP_SHARED, file_, 0);
  if (data == MAP_FAILED) return CannotMap(bytes);
  madvise(data, bytes, MADV_DONTFORK);
  data_ = static_cast<std::byte*>(data);
  bytes_ = bytes;
  return absl::OkStatus();
}

void Ring::CloseFile() {
  if (file_ >= 0) close(std::exchange(file_, -1));
}

void Ring::Release() {
  void* const copy = mmap(nullptr, bytes_, kReadWrite, kPrivateAndLazy, -1, 0);
  if (copy == MAP_FAILED) return;
  std::memcpy(copy, data_, sizeof(Header));
  if (mremap(copy, bytes_, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, data_) == MAP_FAILED) munmap(copy, bytes_);
}

void Ring::ForgetFrom(int64_t offset) const {
  madvise(data_ + offset, bytes_ - offset, file_ < 0 ? MADV_DONTNEED : MADV_REMOVE);
}

void Ring::SetLanded(int64_t offset, bool landed) const { Store<uint64_t>(HeaderAt(offset).landed, landed ? 1 : 0); }

void Ring::Publish(uint64_t sequence, int64_t offset, int64_t step, int64_t step_updates, bool waits_for_news,
                   const Form& form) const {
  RecordHeader& record = HeaderAt(offset);
  Store(record.step, step);
  Store(record.step_updates, step_updates);
  Store<uint64_t>(record.waits_for_news, waits_for_news ? 1 : 0);
  Store(record.rows, form.rows);
  Store(record.ordinal, form.target.ordinal);
  Store<int64_t>(record.name_bytes, std::ssize(form.target.name));
  std::byte* text = data_ + offset + sizeof(RecordHeader);
  for (const Column& column : form.columns) {
    *text++ = static_cast<std::byte>(static_cast<int>(column.dtype) | column.width_bits << kDtypeBits);
  }
  form.target.name.copy(reinterpret_cast<char*>(text), form.target.name.size());
  Store(record.sequence, sequence);
  header().published = sequence;
}

int64_t Ring::OffsetAfter(Position previous) const {
  const bool wraps = previous.end >= bytes_ || Load(HeaderAt(kFirstOffset).sequence) == previous.sequence + 1;
  return wraps ? kFirstOffset : previous.end;
}

bool Ring::HasLandedAfter(Position previous) const { return Load(HeaderAt(OffsetAfter(previous)).landed) != 0; }

bool Ring::WaitsForNewsAfter(Position previous) const {
  return Load(HeaderAt(OffsetAfter(previous)).waits_for_news) != 0;
}

absl::StatusOr<Record> Ring::ReadAfter(Position previous, const Schema& schema) const {
  const uint64_t sequence = previous.sequence + 1;
  const int64_t offset = OffsetAfter(previous);
  RecordHeader& header = HeaderAt(offset);
  if (Load(header.sequence) != sequence) return Damaged(sequence, "it is not in its place");
  const int64_t name_bytes = Load(header.name_bytes);
  if (name_bytes < 0 || name_bytes > kMostNameBytes ||
      name_bytes > bytes_ - offset - int64_t{sizeof(RecordHeader)} - schema.columns()) {
    return Damaged(sequence, "its header is too long");
  }
  const auto* const dtypes = reinterpret_cast<const Dtype*>(&header + 1);
  const auto* const name = reinterpret_cast<const char*>(dtypes + schema.columns());
  absl::StatusOr<Form> form = Form::Create(schema, {dtypes, dtypes + schema.columns()}, Load(header.rows),
                                           {.name = std::string(name, name_bytes), .ordinal = Load(header.ordinal)});
  if (!form.ok()) return Damaged(sequence, std::string(form.status().message()));
  if (form->bytes > bytes_ - offset) return Damaged(sequence, "its columns end outside the ring");
  return Record{.sequence = sequence,
                .offset = offset,
                .step = Load(header.step),
                .step_updates = Load(header.step_updates),
                .form = *std::move(form)};
}

void Ring::Answer(uint64_t question, std::string_view snapshot) const {
  Desk& desk = header().desk;
  if (desk.asked != question) return;
  const size_t bytes = snapshot.size() <= kFirstOffset - kAnswerOffset ? snapshot.size() : 0;
  desk.answer_bytes = static_cast<int64_t>(snapshot.copy(reinterpret_cast<char*>(data_ + kAnswerOffset), bytes));
  desk.answered = question;
  desk.bell.Ring();
}

}  // namespace recmeter::ring
