#include "client/core/route.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <future>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"

namespace recmeter::client {
namespace {

constexpr absl::Duration kPauseWhileWell = absl::Seconds(1);
constexpr absl::Duration kPausePerPeer = absl::Milliseconds(8);
constexpr absl::Duration kLongestPauseWhileWell = absl::Seconds(10);
constexpr absl::Duration kPauseWhileAway = absl::Milliseconds(500);
constexpr absl::Duration kLongestSilence = absl::Milliseconds(400);
constexpr absl::Duration kSlice = absl::Milliseconds(20);  // Of a wait that nothing can break off.

bool IsUnixSocket(const std::string& address) {
  return address.starts_with("unix:") || address.starts_with("unix-abstract:");
}

// gRPC 1.51 takes a mutex between connect() and reading errno, and the first time that threads queue for one, Abseil
// looks for a file that most machines lack. TCP itself has no such error, and the next attempt will do.
bool HasFailedForLackOfAFile(const std::shared_ptr<grpc::Channel>& channel, absl::Time deadline) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(deadline));
  return absl::StrContains(AskHealth(channel, context).status.error_message(), "No such file");
}

std::optional<std::string> NameIn(const std::string& address) {
  const absl::string_view place = absl::StripPrefix(address, "dns:///");
  std::string host(place.substr(0, place.rfind(':')));
  in_addr numeric{};
  if (IsUnixSocket(address) || host == "localhost" || host.find_first_of(":/[") != host.npos ||
      inet_pton(AF_INET, host.c_str(), &numeric) == 1) {
    return std::nullopt;
  }
  return host;
}

std::set<std::string> HostsOf(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &first) != 0) return {};
  std::set<std::string> hosts;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(one->ai_addr, one->ai_addrlen, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
    hosts.insert(host.data());
  }
  freeaddrinfo(first);
  return hosts;
}

// `peer` is such as "ipv4:10.0.0.1:50551" or "ipv6:%5B::1%5D:50551".
std::string HostOfPeer(const std::string& peer) {
  const size_t start = peer.find(':') + 1;
  return absl::StrReplaceAll(peer.substr(start, peer.rfind(':') - start), {{"%5B", ""}, {"%5D", ""}});
}

}  // namespace

Route::Trip::Trip(Route& route, grpc::ClientContext& context) : route_(route), context_(context) {
  const std::lock_guard lock(route_.mu_);
  channel_ = route_.Use();
  stub_ = route_.stub_;
  route_.trips_.insert(this);
  if (route_.stopping_) context_.TryCancel();
}

Route::Trip::~Trip() {
  const std::lock_guard lock(route_.mu_);
  route_.trips_.erase(this);
}

grpc::Status Route::Trip::Outcome(const grpc::Status& status) const {
  if (!is_cut_ || status.error_code() != grpc::StatusCode::CANCELLED) return status;
  return {grpc::StatusCode::UNAVAILABLE, "it did not answer, and its name has a new address"};
}

Route::Route(std::string address, std::shared_ptr<grpc::ChannelCredentials> credentials)
    : address_(std::move(address)), credentials_(std::move(credentials)), name_(NameIn(address_)) {
  ReplaceChannel();
}

Route::~Route() {
  {
    const std::lock_guard lock(mu_);
    stopping_ = true;
    for (Trip* const trip : trips_) trip->context_.TryCancel();  // Only the thread's own can be left.
  }
  wake_.notify_one();
  if (watcher_.joinable()) watcher_.join();
}

absl::Duration Route::PauseBetweenProbes() const {
  return std::clamp(kPausePerPeer * peers_.load(), kPauseWhileWell, kLongestPauseWhileWell);
}

bool Route::IsConnected() {
  const std::lock_guard lock(mu_);
  return channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
}

bool Route::WaitForRecovery(absl::Duration patience) {
  const absl::Time deadline = absl::Now() + patience;
  bool outlasts_failure = false;
  for (bool has_waited = false;; has_waited = true) {
    std::unique_lock lock(mu_);
    const std::shared_ptr<grpc::Channel> channel = Use();
    lock.unlock();
    const grpc_connectivity_state state = channel->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY || absl::Now() >= deadline) return has_waited;
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE && !outlasts_failure) {
      // An attempt that has only just failed is the answer.
      outlasts_failure = !has_waited || (!IsUnixSocket(address_) && HasFailedForLackOfAFile(channel, deadline));
      if (!outlasts_failure) return true;
    }
    channel->WaitForStateChange(state, absl::ToChronoTime(name_ ? std::min(deadline, absl::Now() + kSlice) : deadline));
  }
}

// With `mu_` held.
std::shared_ptr<grpc::Channel> Route::Use() {
  if (!name_ || std::this_thread::get_id() == watcher_id_) return channel_;
  if (!watcher_.joinable()) {
    watcher_ = std::thread(&Route::Watch, this);
    watcher_id_ = watcher_.get_id();
  }
  if (!std::exchange(was_used_, true)) wake_.notify_one();
  return channel_;
}

void Route::ReplaceChannel() {
  std::shared_ptr<grpc::Channel> channel = OpenChannel(address_, credentials_);
  std::shared_ptr<v1::RecmeterService::Stub> stub = v1::RecmeterService::NewStub(channel);
  const std::lock_guard lock(mu_);
  channel_.swap(channel);
  stub_.swap(stub);
  for (Trip* const trip : trips_) {
    trip->is_cut_ = true;
    trip->context_.TryCancel();
  }
}

void Route::Watch() {
  Hosts expected = LookUp();  // Those at which the channel looks for the daemon.
  NoteSignOfLife();
  for (bool answered = true; Pause(answered ? TimeToNextProbe() : kPauseWhileAway);) {
    if (answered && TimeToNextProbe() > absl::ZeroDuration()) continue;
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + kLongestSilence));
    const Trip probe(*this, context);
    const grpc::StatusCode code = AskHealth(probe.channel(), context).status.error_code();
    answered = code != grpc::StatusCode::UNAVAILABLE && code != grpc::StatusCode::DEADLINE_EXCEEDED;
    if (answered) NoteSignOfLife();
    if (code == grpc::StatusCode::CANCELLED) continue;
    const std::string peer = HostOfPeer(context.peer());
    if (answered && expected.contains(peer)) continue;
    Hosts found = LookUp();
    const bool is_connected = probe.channel()->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
    if (found.empty()) {
      if (!is_connected) expected.clear();  // gRPC has not found the name either, and now tries it ever more seldom.
    } else if (answered || (is_connected && found.contains(peer))) {
      expected = std::move(found);  // gRPC may have followed the name by itself.
    } else if (expected.empty() ? !is_connected : !std::ranges::includes(found, expected)) {
      expected = std::move(found);
      ReplaceChannel();
    }
  }
}

absl::Duration Route::TimeToNextProbe() const {
  return PauseBetweenProbes() - absl::FromChrono(std::chrono::steady_clock::now() - heard_at_.load());
}

// Returns `pause` after there is a call, or false if the route is going.
bool Route::Pause(absl::Duration pause) {
  std::unique_lock lock(mu_);
  wake_.wait(lock, [this] { return stopping_ || was_used_ || !trips_.empty(); });
  was_used_ = false;
  return !wake_.wait_for(lock, absl::ToChronoNanoseconds(pause), [this] { return stopping_; });
}

// On a thread of its own, since a name server may keep it for longer than the route lives.
Route::Hosts Route::LookUp() {
  std::packaged_task<Hosts(const std::string&)> task(HostsOf);
  std::future<Hosts> hosts = task.get_future();
  std::thread(std::move(task), *name_).detach();
  while (hosts.wait_for(absl::ToChronoNanoseconds(kSlice)) != std::future_status::ready) {
    const std::lock_guard lock(mu_);
    if (stopping_) return {};
  }
  return hosts.get();
}

}  // namespace recmeter::client
