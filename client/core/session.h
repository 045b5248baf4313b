#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <variant>
#include <vector>

#include "client/core/backlog.h"
#include "client/core/trainer/segment_names.h"

namespace recmeter::client {

enum class Ending : uint8_t {
  kNotYet,
  kQuiet,
  kClean,  // The rank counts as having reached every step and finished every evaluation.
};

// The writer's half of the protocol on one stream: what to send next, and what the answers mean. It has no thread and
// does no waiting. It trusts nothing from earlier streams but what was durable, since a power cut may have taken the
// rest.
class Session {
 public:
  struct Wait {
    bool for_landing = false;  // Of which nobody may ring the bell.
    bool for_answer = false;   // Further records are no news until then.
  };
  struct End {
    absl::Status fault;
  };
  using Action = std::variant<Wait, End, ring::Record, v1::Progress>;

  // The backlog, the names and the ending outlive it. The daemon reads by itself the records that end within the ring's
  // first `mapped_bytes`, once it has been told what comes before them.
  Session(Backlog& backlog, SegmentNames& names, int names_file, const Ending& ending, const v1::Joined& joined,
          int64_t mapped_bytes);

  // What it returns counts as sent.
  Action Next();
  // After Backlog::NoteAcknowledgement.
  void OnAcknowledgement(const v1::Acknowledgement& acknowledgement);

  // Whether the daemon has taken in all that the writer had done by then: drops, step and checkpoints too.
  bool HasDelivered(const Produced& produced) const;

  // Whether the daemon was told to map the ring, and has not confirmed that it did.
  bool is_mapping_in_doubt() const { return confirmed_count_ < first_mapped_progress_; }
  const v1::Joined& joined() const { return joined_; }

 private:
  // What a Progress message said.
  struct Report {
    Produced produced;
    bool closed = false;
    std::optional<int64_t> checkpoint_step;
    bool is_ahead = false;  // It went ahead of batches that came before it, and so left the step out.
  };

  std::optional<v1::Progress> DueProgress();
  std::optional<v1::Progress> ReportAhead(const ring::Record& record, const Produced& produced);
  bool NeedsSync() const;
  v1::Progress Tell(const std::optional<Report>& report, bool sync);
  void Hold(const ring::Record& record);
  void FreeWhatIsDurable();

  Backlog& backlog_;
  SegmentNames& names_;
  const int names_file_;
  const Ending& ending_;
  const v1::Joined joined_;
  const int64_t mapped_bytes_;
  bool daemon_reads_ = false;

  ring::Position sent_;
  std::deque<Held> held_;  // The records up to `sent_` that are not free yet.
  int64_t held_bytes_ = 0;
  size_t names_sent_ = 0;
  uint64_t sync_asked_through_;
  std::optional<int64_t> announced_step_;

  std::optional<Report> goal_;  // To be told once its records are out.
  std::optional<Report> last_told_;
  int64_t drops_told_ = 0;
  ring::Time backlog_told_at_ = ring::Clock::now();
  std::deque<std::optional<Report>> unconfirmed_;
  uint64_t confirmed_count_ = 0;
  uint64_t first_mapped_progress_ = 0;
  std::optional<Report> confirmed_;
};

}  // namespace recmeter::client
