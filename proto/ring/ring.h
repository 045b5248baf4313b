#pragma once

// The shared memory that holds a writer's batches until the daemon has made them durable. docs/protocol.md describes
// it.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "proto/ring/bell.h"
#include "proto/ring/record.h"

namespace recmeter::ring {

inline constexpr uint64_t kVersion = 2;
inline constexpr int64_t kWritersBytes = 12 << 10;
inline constexpr int64_t kAnswerOffset = 16 << 10;
inline constexpr int64_t kFirstOffset = kAnswerOffset + (1 << 20);

inline constexpr int64_t kPageBytes = 4096;

inline int64_t InPages(int64_t bytes) { return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes; }

// A rank that waits longer for its values asks on the stream.
inline constexpr Duration kLongestQuestion = std::chrono::milliseconds(250);

// Where a rank asks a daemon that reads its ring for all its values, one question at a time.
struct Desk {
  // The record to come first, and what recmeter.v1.StepWait has.
  std::atomic<uint64_t> sequence;
  std::atomic<int64_t> step;
  std::atomic<int64_t> step_updates;
  std::atomic<int64_t> reads;
  // These count the questions.
  std::atomic<uint64_t> asked;
  std::atomic<uint64_t> taken;
  std::atomic<uint64_t> answered;
  // Of the snapshot at kAnswerOffset, as proto/json/message_json.h has it. 0 tells the rank to ask on the stream.
  std::atomic<int64_t> answer_bytes;
  Bell bell;
};

struct Header {
  std::atomic<uint64_t> version;
  // The number of the latest record. All of it but the columns is written before this is.
  alignas(kAlignment) std::atomic<uint64_t> published;
  // For whoever reads the records.
  Bell news;
  // The UUID of the GPU that the records come from, once any has.
  std::array<std::atomic<uint64_t>, 2> gpu;
  alignas(kAlignment) Desk desk;
  // For what the writer's own processes tell each other.
  alignas(kAlignment) std::byte writers_part[kWritersBytes];
};

// The place after a record. The default is that before the first.
struct Position {
  uint64_t sequence = 0;
  int64_t end = kFirstOffset;
};

struct Record {
  Position position() const { return {.sequence = sequence, .end = offset + form.bytes}; }

  uint64_t sequence = 0;
  int64_t offset = 0;
  int64_t step = 0;
  int64_t step_updates = 0;
  Form form;
};

// Records are numbered from 1 and never split. Each lies right after the one before it, or else at kFirstOffset, and
// the number in the header there tells which. Forked children do not inherit the mapping.
class Ring {
 public:
  // Memory is taken only as it is first used.
  static absl::StatusOr<std::unique_ptr<Ring>> Create(int64_t capacity_bytes);
  // Maps the ring of another process, or only its start. It owns `file` from then on, also on error.
  static absl::StatusOr<std::unique_ptr<Ring>> Open(int file, int64_t most_bytes = INT64_MAX);

  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  // -1 once it is closed, or if the limit on the size of this process's files allows none so large.
  int file() const { return file_; }
  void CloseFile();
  // Gives the memory back, but for a private copy of the header. Every address stays valid.
  void Release();
  // Gives back only the memory from that page on, which must hold no record.
  void ForgetFrom(int64_t offset) const;

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  int64_t capacity_bytes() const { return bytes_ - kFirstOffset; }
  Header& header() const { return *reinterpret_cast<Header*>(data_); }

  // For the writer. A record is first marked as not landed, then filled, and may be published before it has landed.
  void SetLanded(int64_t offset, bool landed) const;
  void Publish(uint64_t sequence, int64_t offset, int64_t step, int64_t step_updates, bool waits_for_news,
               const Form& form) const;

  // These four are about the record after `previous`, which is published and not yet free.
  int64_t OffsetAfter(Position previous) const;
  bool HasLandedAfter(Position previous) const;
  bool WaitsForNewsAfter(Position previous) const;
  // It trusts nothing that it reads: the columns of a record that it returns lie within the ring.
  absl::StatusOr<Record> ReadAfter(Position previous, const Schema& schema) const;

  // Does nothing if the rank has asked anew meanwhile.
  void Answer(uint64_t question, std::string_view snapshot) const;

 private:
  explicit Ring(int file) : file_(file) {}

  absl::Status Map(int64_t bytes);
  RecordHeader& HeaderAt(int64_t offset) const { return *reinterpret_cast<RecordHeader*>(data_ + offset); }

  int file_;
  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace recmeter::ring
