// The client core as C functions. recmeter/_core.py is the other side.
//
// A function that fails returns null or false, and recmeter_text then says why. Times are by time.monotonic.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/core/trainer/placement.h"
#include "client/core/trainer/private_daemon.h"
#include "client/core/trainer/segment_names.h"
#include "client/core/trainer/start.h"
#include "client/files/cells.h"
#include "client/files/swaps.h"
#include "client/python/binding/gatherer.h"

#define RECMETER_EXPORT extern "C" __attribute__((visibility("default")))

namespace recmeter::client {

struct Rank {
  std::unique_ptr<Producer> producer;
  std::unique_ptr<Start> start;
  std::unique_ptr<Gatherer> gatherer;
  SegmentNames names;
  int names_file = -1;
  // The functions about the start act on each of these: itself, and the further parts of a spread run.
  std::vector<Rank*> parts{this};
};

// All that Python reads of a rank's state.
struct RankState {
  int64_t generation, sequence, has_step, step, step_updates;
  Tally queued, dropped, acknowledged, refused, discarded, missing;
};

struct ClaimState {
  int64_t generation, writer_generation, trains, has_own_values, keeps_nothing;
};

namespace {

// What recmeter_gather and recmeter_reserve return in place of a step or an offset.
constexpr int64_t kFull = -1;
constexpr int64_t kRefused = -2;

thread_local std::string last_text;

const char* Keep(std::string text) { return (last_text = std::move(text)).c_str(); }

template <typename T>
bool Check(const absl::StatusOr<T>& result) {
  if (!result.ok()) Keep(std::string(result.status().message()));
  return result.ok();
}

// A negative step means the default.
Update UpdateOf(int64_t step, bool is_whole) {
  return {.step = step < 0 ? std::nullopt : std::optional(step), .is_whole = is_whole};
}

// One for each part, or none if the origin is malformed.
std::vector<Token> TokensOf(const char* origin, int64_t step) {
  std::vector<Token> tokens;
  for (const std::string& text : SplitToken(origin)) {
    const absl::StatusOr<Token> token = Token::FromOrigin(text, step);
    if (!token.ok()) return {};
    tokens.push_back(*token);
  }
  return tokens;
}

std::string_view TextAt(const char* joined, const int64_t* ends, int64_t index) {
  return {joined + (index == 0 ? 0 : ends[index - 1]), joined + ends[index]};
}

}  // namespace

RECMETER_EXPORT const char* recmeter_text() { return last_text.c_str(); }

// Spread runs

RECMETER_EXPORT void recmeter_place_tasks(const char* servers, const char* const* together, int64_t tasks,
                                          uint32_t* parts) {
  const std::vector<std::string> texts(together, together + tasks);
  std::ranges::copy(PlaceTasks(texts, SplitAddresses(servers).size()), parts);
}

// An update goes to the parts in the order in which they were added.
RECMETER_EXPORT void recmeter_add_part(Rank* first, Rank* part) { first->parts.push_back(part); }

// After an update that was broken off.
RECMETER_EXPORT void recmeter_drop_what_parts_lack(Rank* rank) {
  const Produced first = rank->producer->state().produced.Load();
  for (Rank* const part : rank->parts) {
    const int64_t rows = first.submitted().rows - part->producer->state().produced.Load().submitted().rows;
    if (rows > 0) part->producer->Drop({.rows = rows}, {.step = first.step});
  }
}

// The ring

RECMETER_EXPORT Rank* recmeter_open(int64_t bytes, const int64_t* scores, int64_t tasks, int64_t inputs, bool resumes) {
  auto producer =
      Producer::Create({.scores = {scores, scores + tasks}, .inputs = std::vector<std::string>(inputs)}, bytes, bytes);
  if (!Check(producer)) return nullptr;
  auto start = std::make_unique<Start>(**producer, resumes);
  return new Rank{.producer = *std::move(producer), .start = std::move(start)};
}

RECMETER_EXPORT void recmeter_free(Rank* rank) { delete rank; }

// Its file, its address, its bytes and its capacity.
RECMETER_EXPORT void recmeter_ring(Rank* rank, int64_t* out) {
  const ring::Ring& ring = rank->producer->ring();
  std::ranges::copy(
      std::array<int64_t, 4>{ring.file(), reinterpret_cast<int64_t>(ring.data()), ring.bytes(), ring.capacity_bytes()},
      out);
}

RECMETER_EXPORT void recmeter_close_file(Rank* rank) {
  rank->producer->ring().CloseFile();
  if (rank->names_file >= 0) close(std::exchange(rank->names_file, -1));
}

RECMETER_EXPORT void recmeter_release(Rank* rank) { rank->producer->ring().Release(); }

RECMETER_EXPORT void recmeter_wake(Rank* rank) { rank->producer->state().room.Ring(); }

RECMETER_EXPORT void recmeter_state(Rank* rank, RankState* out) {
  const SharedState& shared = rank->producer->state();
  const Consumed consumed = rank->producer->consumed();  // These first, so that they are not ahead of `produced`.
  const Claim claim = shared.claim.Load();
  const Produced produced = shared.produced.Load();
  *out = {.generation = static_cast<int64_t>(produced.generation),
          .sequence = static_cast<int64_t>(produced.last.sequence),
          .has_step = produced.has_step ? 1 : 0,
          .step = produced.step,
          .step_updates = produced.step_updates,
          .queued = produced.queued,
          .dropped = produced.dropped,
          .acknowledged = consumed.acknowledged,
          .refused = consumed.refused,
          .discarded = consumed.discarded,
          .missing = Missing(produced, claim, shared.SeatOf(claim))};
}

// Batches

// `out` gets the record's bytes, the bytes of a row, and each column's offset.
RECMETER_EXPORT ring::Form* recmeter_form(Rank* rank, const ring::Dtype* dtypes, int64_t rows, const char* name,
                                          int64_t name_bytes, uint64_t ordinal, int64_t* out) {
  const ring::Schema& schema = rank->producer->schema();
  auto form = ring::Form::Create(schema, {dtypes, dtypes + schema.columns()}, rows,
                                 {.name = std::string(name, name_bytes), .ordinal = ordinal});
  if (!Check(form)) return nullptr;
  *out++ = form->bytes;
  *out++ = form->row_bytes;
  for (const ring::Column& column : form->columns) *out++ = column.offset;
  return new ring::Form(*std::move(form));
}

RECMETER_EXPORT void recmeter_free_form(ring::Form* form) { delete form; }

RECMETER_EXPORT int64_t recmeter_reserve(Rank* rank, const ring::Form* form) {
  return rank->producer->Reserve(*form).value_or(kFull);
}

RECMETER_EXPORT int64_t recmeter_publish(Rank* rank, const ring::Form* form, int64_t offset, int64_t step,
                                         bool is_whole, bool landed) {
  return rank->producer->Publish(offset, *form, UpdateOf(step, is_whole), landed);
}

RECMETER_EXPORT int64_t recmeter_drop(Rank* rank, const ring::Form* form, int64_t step, bool is_whole) {
  return rank->producer->Drop(*form, UpdateOf(step, is_whole));
}

RECMETER_EXPORT bool recmeter_load_kernel(Rank* rank, int gpu) {
  auto gatherer = Gatherer::Create(rank->producer->ring(), gpu);
  if (!Check(gatherer)) return false;
  rank->gatherer = *std::move(gatherer);
  return true;
}

// A whole update in one call.
RECMETER_EXPORT int64_t recmeter_gather(Rank* rank, const ring::Form* form, const GatherArray* arrays, int64_t count,
                                        const uint64_t* sources, void* stream, int64_t step) {
  const std::optional<int64_t> offset = rank->producer->Reserve(*form);
  if (!offset) return kFull;
  if (!rank->gatherer->Enqueue(*offset, {arrays, static_cast<size_t>(count)}, sources, stream)) return kRefused;
  return rank->producer->Publish(*offset, *form, UpdateOf(step, /*is_whole=*/true), /*landed=*/false);
}

RECMETER_EXPORT bool recmeter_wait_for_room(Rank* rank, const ring::Form* form, double deadline) {
  return rank->producer->WaitForRoom(*form, ring::TimeAt(deadline));
}

RECMETER_EXPORT bool recmeter_wait_until_landed(Rank* rank, uint64_t sequence, double deadline) {
  return rank->producer->WaitUntilLanded(sequence, ring::TimeAt(deadline));
}

// Returns the answer's bytes.
RECMETER_EXPORT int64_t recmeter_ask_daemon(Rank* rank, int64_t reads, double deadline, const char** answer) {
  const std::string_view text = rank->producer->AskDaemon(reads, ring::TimeAt(deadline));
  *answer = text.data();
  return std::ssize(text);
}

// Swapped arguments

RECMETER_EXPORT bool recmeter_look_like_grades(const double* values, int64_t count) {
  return LookLikeGrades({values, values + count});
}

// 0 if they do not look like scores.
RECMETER_EXPORT double recmeter_score_among(const double* values, int64_t count) {
  return ScoreAmong({values, values + count}).value_or(0);
}

// Text. Each list of texts is joined, and has the offset at which each one ends.

// The keys that they would have as the cells of a file.
RECMETER_EXPORT bool recmeter_hash_texts(const char* joined, const int64_t* ends, int64_t count, uint64_t* keys) {
  for (int64_t i = 0; i < count; ++i) {
    const absl::StatusOr<uint64_t> key = ParseKey(Trimmed(TextAt(joined, ends, i)));
    if (!Check(key)) return false;
    keys[i] = *key;
  }
  return true;
}

// Makes the file from which senders read the segments' names, and which recmeter_close_file closes. -1 if it cannot.
RECMETER_EXPORT int recmeter_open_names(Rank* rank) {
  return rank->names_file = memfd_create("recmeter-names", MFD_CLOEXEC);
}

// The daemon hears of them before the next batch. With null `values`, they name their own keys.
RECMETER_EXPORT void recmeter_name_segments(Rank* rank, const char* input, int64_t input_bytes, const char* joined,
                                            const int64_t* ends, int64_t count, const int64_t* values) {
  const std::string column(input, input_bytes);
  bool has_news = false;
  for (int64_t i = 0; i < count; ++i) {
    const std::string_view text = TextAt(joined, ends, i);
    const std::string_view cell = Trimmed(text);
    if (values != nullptr) {
      has_news |= rank->names.Add(column, values[i], text);
    } else if (const absl::StatusOr<uint64_t> key = ParseKey(cell); key.ok() && IsTextKey(cell, *key)) {
      has_news |= rank->names.Add(column, static_cast<int64_t>(*key), SegmentName(cell));
    }
  }
  if (!has_news) return;
  rank->names.WriteTo(rank->names_file);
  rank->producer->Amend([](Produced& produced) { produced.has_news = true; });
}

// The rank's start

RECMETER_EXPORT bool recmeter_enrol(Rank* rank, uint32_t number, uint32_t world_size, const char* launch_id,
                                    int64_t launch_id_bytes, double process_start) {
  const auto member =
      Member::Create(number, world_size, std::string(launch_id, launch_id_bytes), ring::TimeAt(process_start));
  if (!Check(member)) return false;
  for (Rank* const part : rank->parts) part->start->Enrol(*member);
  return true;
}

RECMETER_EXPORT void recmeter_claim(Rank* rank, ClaimState* out) {
  const Claim claim = rank->start->claim();
  const auto keeps_nothing = [](Rank* part) { return part->start->seat().keeps_nothing; };
  *out = {.generation = static_cast<int64_t>(claim.generation),
          .writer_generation = static_cast<int64_t>(claim.began.generation + 1),
          .trains = claim.trains ? 1 : 0,
          .has_own_values = claim.has_own_values() ? 1 : 0,
          .keeps_nothing = std::ranges::any_of(rank->parts, keeps_nothing) ? 1 : 0};
}

RECMETER_EXPORT void recmeter_join(Rank* rank) {
  for (Rank* const part : rank->parts) part->start->Join();
}

RECMETER_EXPORT void recmeter_train(Rank* rank) {
  for (Rank* const part : rank->parts) part->start->Train();
}

RECMETER_EXPORT uint64_t recmeter_begin_evaluation(Rank* rank, const char* name, int64_t name_bytes) {
  uint64_t ordinal = 0;
  for (Rank* const part : rank->parts)
    ordinal = std::max(ordinal, part->start->BeginEvaluation(std::string(name, name_bytes)));
  return ordinal;
}

// Returns the token's origin. `out` gets its step, and whether the checkpoint is new.
RECMETER_EXPORT const char* recmeter_save(Rank* rank, int64_t* out) {
  const Start::Saved saved = rank->start->Save();
  out[0] = saved.token.step;
  out[1] = saved.is_new ? 1 : 0;
  std::vector<std::string> origins = {saved.token.Origin()};
  for (Rank* const part : std::span(rank->parts).subspan(1)) {
    // A signal handler may save in the middle of an update, which the later parts are still to get.
    part->producer->Amend([&](Produced& produced) {
      if (!produced.has_step || produced.step >= saved.token.step) return;
      produced.step = saved.token.step;
      produced.step_updates = 0;
    });
    const Token token = part->start->Save().token;
    if (token.is_of_nothing()) {
      out[0] = token.step;
      return Keep(token.Origin());
    }
    origins.push_back(token.Origin());
  }
  return Keep(JoinTokens(origins));
}

// -1 if the token is malformed, and otherwise whether it is of nothing. The three after this take only one that is not.
RECMETER_EXPORT int recmeter_check_token(const char* origin, int64_t step) {
  const std::vector<Token> tokens = TokensOf(origin, step);
  return tokens.empty() ? -1 : static_cast<int>(tokens.front().is_of_nothing());
}

// The two after this take only one that does. One of nothing fits any run.
RECMETER_EXPORT bool recmeter_token_fits(Rank* rank, const char* origin, int64_t step) {
  const std::vector<Token> tokens = TokensOf(origin, step);
  const absl::Status fits = CheckTokenParts(tokens.size(), rank->parts.size());
  Keep(std::string(fits.message()));
  return fits.ok() || tokens.front().is_of_nothing();
}

RECMETER_EXPORT bool recmeter_ends_training(Rank* rank, const char* origin, int64_t step) {
  return rank->start->EndsTraining(TokensOf(origin, step).front());
}

RECMETER_EXPORT void recmeter_load(Rank* rank, const char* origin, int64_t step, double deadline) {
  const std::vector<Token> tokens = TokensOf(origin, step);
  for (size_t part = 0; part < rank->parts.size(); ++part) {
    rank->parts[part]->start->Load(tokens[part % tokens.size()], ring::TimeAt(deadline));
  }
}

// The private daemon

// recmeter_text gives its address.
RECMETER_EXPORT PrivateDaemon* recmeter_join_daemon(const char* program, const char* const* flags, int64_t flag_count,
                                                    const char* launch_id, uint32_t rank, uint32_t world_size) {
  auto daemon = PrivateDaemon::Join({.program = program,
                                     .flags = {flags, flags + flag_count},
                                     .launch_id = launch_id,
                                     .rank = rank,
                                     .world_size = world_size});
  if (!Check(daemon)) return nullptr;
  Keep((*daemon)->address());
  return daemon->release();
}

RECMETER_EXPORT bool recmeter_daemon_has_ended(const PrivateDaemon* daemon) { return daemon->HasEnded(); }

RECMETER_EXPORT void recmeter_leave_daemon(PrivateDaemon* daemon) { delete daemon; }

}  // namespace recmeter::client
