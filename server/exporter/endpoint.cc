#include "server/exporter/endpoint.h"

#include <sys/socket.h>

#include <algorithm>
#include <optional>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "server/base/log.h"

namespace recmeter::server {
namespace {

constexpr size_t kMostVisits = 128;
constexpr size_t kMostHeadBytes = 16'384;
constexpr std::chrono::seconds kTimeToAsk(5);
constexpr std::chrono::seconds kTimeToRead(60);
// No visit gives way sooner, or clients that come back at once would push a scraper out in its handshake.
constexpr std::chrono::milliseconds kShortestVisit(250);
// Half of what gRPC's connections leave, so that a daemon that has too many of those can still be scraped.
constexpr int kSpareSixteenths = 1;

constexpr const char* kUseTls = "the daemon has --tls-cert, so scrape it with https rather than http";

}  // namespace

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Start(const FreeAddress& address, TlsContext tls,
                                                          PageSource source) {
  const bool tls_only = tls && address.reachable_from_other_hosts();
  std::unique_ptr<Endpoint> endpoint(new Endpoint(std::move(tls), tls_only, std::move(source)));
  absl::StatusOr<std::unique_ptr<Listener>> listener = Listener::Start(
      address, kSpareSixteenths, [self = endpoint.get()](int socket) { self->Accept(Descriptor(socket)); });
  if (!listener.ok()) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on ", address.Bound(address.port()), ": ", listener.status().message()));
  }
  endpoint->listener_ = *std::move(listener);
  return endpoint;
}

Endpoint::~Endpoint() {
  listener_.reset();
  std::list<Visit> last;  // Its threads are joined after the lock is released.
  const std::lock_guard lock(mu_);
  for (const Visit& visit : visits_) shutdown(visit.socket.get(), SHUT_RDWR);
  last.swap(visits_);
}

void Endpoint::Accept(Descriptor socket) {
  std::unique_lock lock(mu_);
  const auto has_room = [this] {
    visits_.remove_if([](const Visit& visit) { return !visit.socket.valid(); });
    return visits_.size() < kMostVisits;
  };
  while (!has_room()) {
    const auto idle = std::ranges::find_if(visits_, [](const Visit& visit) { return !visit.being_served; });
    const Visit& old = idle != visits_.end() ? *idle : visits_.front();
    if (const Time earliest = old.start + kShortestVisit; Clock::now() < earliest) {
      visit_ended_.wait_until(lock, earliest);
    } else {
      shutdown(old.socket.get(), SHUT_RDWR);
      visit_ended_.wait(lock, has_room);
    }
  }
  Visit& visit = visits_.emplace_back();
  visit.socket = std::move(socket);
  try {
    visit.thread = std::jthread([this, &visit] {
      Serve(visit);
      const std::lock_guard ending(mu_);
      visit.socket = Descriptor();
      visit_ended_.notify_one();
    });
  } catch (const std::system_error& error) {
    visits_.pop_back();
    Log(LogLevel::kDebug, absl::StrCat("no thread for a scrape: ", error.what()));
  }
}

void Endpoint::Serve(Visit& visit) {
  Peer peer(visit.socket.get(), visit.start + kTimeToAsk);
  const bool encrypted = tls_ && peer.AcceptTls(tls_);
  const std::optional<std::string> head = peer.ReadHead(kMostHeadBytes);
  if (!head) return;
  peer.set_deadline(Clock::now() + kTimeToRead);
  const PageSource source = [&](std::string_view authorization) -> PageSource::result_type {
    if (tls_only_ && !encrypted) {
      // Prometheus shows only the status.
      std::call_once(warned_of_plain_text_, Log, LogLevel::kWarning, absl::StrCat("a scrape was refused: ", kUseTls));
      return absl::InvalidArgumentError(kUseTls);
    }
    visit.being_served = true;
    PageSource::result_type page = source_(authorization);
    visit.being_served = page.ok();
    return page;
  };
  AnswerRequest(*head, source, peer);
  visit.being_served = false;
}

}  // namespace recmeter::server
