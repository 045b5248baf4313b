#pragma once

// What the CPU and GPU engines have in common.
//
// An engine and all that it opens are used by one thread at a time, and it outlives them. An INTERNAL error is a
// device fault: it is permanent, and all later work fails with it.
//
// Any call that takes long, a destructor too, may step aside or yield as sharing.h says. The engine's other windows and
// evaluations can be used meanwhile.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metrics/analysis.h"
#include "metrics/batch.h"
#include "metrics/lifetime_state.h"
#include "metrics/plan.h"
#include "metrics/portions.h"
#include "metrics/totals.h"

namespace recmeter {

using ByteSink = std::function<absl::Status(std::span<const std::byte>)>;
// It fills the whole span.
using ByteSource = std::function<absl::Status(std::span<std::byte>)>;

// The latest rows of one run, and its lifetime state.
class Window {
 public:
  virtual ~Window() = default;

  // Makes room for the parts of a batch, so that appending them cannot be refused for want of it. RESOURCE_EXHAUSTED,
  // with the bytes needed, harms nothing. It reads only the columns of tasks with AUC, which have passed CheckShape.
  virtual absl::Status Reserve(std::span<const BatchView> /*parts*/) { return absl::OkStatus(); }

  // Copies all of `batch` or, if there is no room or its shape does not fit the plan, none of it. Keeps no pointer into
  // it. Rows are joined with those appended before, and work starts when enough have gathered. May wait for earlier
  // work. If the plan needs whole batches, the batch has passed CheckBatchRows, and no other call comes between its
  // parts.
  virtual absl::Status Append(const BatchView& batch) = 0;

  // Unless `mark` is 0, the rows appended from now on are also summed in portions of that mark: by their source, and by
  // the slices that SliceNumbers admits. It is no lower than any before it.
  virtual void Mark(uint64_t /*mark*/) {}

  // The portions that have become ready since the last call, which include those of the rows of any totals returned.
  // Never waits. If memory is short, those of some rows may be missing.
  virtual Portions TakePortions() { return {}; }

  // Starts work on the rows gathered so far. Using another window or evaluation of the engine does so too.
  virtual absl::Status Flush() = 0;

  // The newest streaming totals that have become ready since the last Poll or Wait, if any. Never waits. They may end
  // in the middle of a batch, and an engine that computes on demand never has any.
  virtual absl::StatusOr<std::optional<Totals>> Poll() = 0;

  // The totals of every row appended so far, to at least `depth`.
  virtual absl::StatusOr<Totals> Wait(Depth depth) = 0;

  // Of the window after every row appended so far. It takes memory of its own meanwhile, and is RESOURCE_EXHAUSTED if
  // there is not enough. FAILED_PRECONDITION, with the reason, if invalid rows have voided a task's window.
  virtual absl::StatusOr<std::vector<Sums>> WaitAnswer(const Question& question) = 0;

  // The device memory that it would take now.
  virtual absl::StatusOr<int64_t> AnswerDeviceBytes(const Question& /*question*/) { return 0; }

  // Forgets every row, and all totals not yet returned.
  virtual absl::Status Reset() = 0;

  // The lifetime state after every row appended so far. Waits for them.
  virtual absl::StatusOr<LifetimeState> SaveLifetime() = 0;

  // Replaces the lifetime state, its count of rows included, by one that any engine saved. The window keeps its rows,
  // so append those that it held at the time first. INVALID_ARGUMENT if the state does not fit the plan or has fewer
  // rows than the window holds.
  virtual absl::Status RestoreLifetime(const LifetimeState& state) = 0;

  // Writes everything, the rows and the lifetime state, in a size that follows the rows held. Many of the writes are
  // small. An error of the sink is passed on, and harms nothing.
  virtual absl::Status Save(const ByteSink& sink) = 0;

  // Becomes what a window of the same plan and backend was when this process saved it, without any portions to take.
  // An error of the source is passed on, and leaves the window empty.
  virtual absl::Status Restore(const ByteSource& source) = 0;
};

// All the rows of one evaluation pass. Destroying it frees them.
class Evaluation {
 public:
  virtual ~Evaluation() = default;

  // Makes room for `rows` more rows, so that appending them cannot be refused for want of it. RESOURCE_EXHAUSTED if
  // they would pass the plan's limit or the memory that is left.
  virtual absl::Status Reserve(int64_t rows) = 0;

  // Makes the further room that it takes to keep the order of the batch's predictions, if float32 would round them.
  // If the next Append is of the same batch, its values are taken to be unchanged.
  virtual absl::Status ReserveForOrder(const BatchView& batch) = 0;

  // Copies all of `batch` or, on error, none of it. Reserves room itself. Keeps no pointer into the batch.
  virtual absl::Status Append(const BatchView& batch) = 0;

  // Exact totals at full depth, the same under both scopes. RESOURCE_EXHAUSTED harms nothing.
  virtual absl::StatusOr<Totals> Wait() = 0;

  // The device memory that Wait would take beside the rows, after `rows` more.
  virtual absl::StatusOr<int64_t> SealDeviceBytes(int64_t /*rows*/) { return 0; }

  // Appends every row so far to an evaluation of the same plan on another engine, and takes no device memory for that.
  // This one stays as it is. After an error `other` may have some of the rows. See gpu::CanMoveEvaluation.
  virtual absl::Status MoveTo(Evaluation& /*other*/) { return absl::UnimplementedError("this evaluation cannot move"); }
};

// Keeps memory page-locked for an engine. Destroy it before the engine, and before the memory is unmapped.
class Pin {
 public:
  virtual ~Pin() = default;
};

// One runtime's share of a processor.
class Engine {
 public:
  virtual ~Engine() = default;

  // "gpu" or "cpu".
  virtual std::string_view Backend() const = 0;

  // The memory that new windows could use now.
  virtual absl::StatusOr<int64_t> FreeBytes() = 0;

  // RESOURCE_EXHAUSTED, with the bytes needed, if the window does not fit. Other windows are unharmed. The CPU
  // engine takes memory as the rows come, and refuses here only a window that could never be full.
  virtual absl::StatusOr<std::unique_ptr<Window>> OpenWindow(const Plan& plan) = 0;

  virtual absl::StatusOr<std::unique_ptr<Evaluation>> OpenEvaluation(const Plan& plan) = 0;

  // Lets a device fetch the batches that lie in `memory` by itself, so that Append need not pass over their rows. As
  // always, they may be overwritten once Append has returned. Values that change sooner can make that window's or
  // evaluation's results wrong, and harm nothing else.
  //
  // `memory` is a writable mapping that no other Pin covers. The result is null if the engine has nothing to gain.
  // Without a Pin, as after an error, batches in it are still taken, more slowly.
  virtual absl::StatusOr<std::unique_ptr<Pin>> PinMemory(std::span<const std::byte> /*memory*/) { return nullptr; }
};

}  // namespace recmeter
