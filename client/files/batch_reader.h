#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "client/files/row_reader.h"

namespace recmeter::client {

// Cuts a file's rows into batches, and never through a session. The rows of a scattered session move to its last one.
// An error gives the line, and ends the reading.
class BatchReader {
 public:
  // Some of `rows()`.
  struct Cut {
    int64_t first = 0;
    int64_t count = 0;
  };

  static constexpr int64_t kHeldRows = 10'000'000;

  // With `whole_sessions` and a session among the inputs, it reads `held_rows` beyond a batch, and a session that is
  // scattered more widely may be an error.
  BatchReader(RowReader reader, bool whole_sessions, int64_t batch_rows, int64_t held_rows = kHeldRows);

  const RowReader& reader() const { return reader_; }
  Rows& rows() { return rows_; }
  // Whether the rows have left the order of the file.
  bool reordered() const { return reordered_; }

  // Reads the rows of the next batch ahead of its use.
  absl::Status ReadAhead() { return Fill(batch_rows_); }

  // The next batch, which is empty at the end of the file. It has `batch_rows`, or as near to that as the sessions
  // allow, and at most `max_rows` unless that is 0.
  absl::StatusOr<Cut> Next(int64_t max_rows);

 private:
  struct SessionColumn {
    size_t input;
    absl::flat_hash_set<uint64_t> ended;
  };

  // Has `rows` unused rows in `rows_`, and with sessions one more, unless the file ends first.
  absl::Status Fill(int64_t rows);
  void GatherSessions(const SessionColumn& column);
  bool StartsSessions(int64_t row) const;
  absl::StatusOr<int64_t> CountWholeSessions(int64_t wanted_rows, int64_t max_rows);
  absl::Status EndSessions(Cut cut);
  absl::Status RowError(int64_t row, const absl::Status& cause) const;

  RowReader reader_;
  int64_t batch_rows_;
  int64_t held_rows_;
  std::vector<SessionColumn> sessions_;
  Rows rows_;
  int64_t used_rows_ = 0;  // The first of `rows_`, which earlier batches had.
  bool ended_ = false;
  bool reordered_ = false;
};

}  // namespace recmeter::client
