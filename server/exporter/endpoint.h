#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/access/listener.h"
#include "server/access/tls.h"
#include "server/exporter/http.h"

namespace recmeter::server {

// The connections of scrapers. Each has a thread, one request and a deadline. At the limit on their number a new one
// takes the place of an old one, so that slow and idle clients cannot keep a scrape out.
class Endpoint {
 public:
  // `source` is called on several threads. With `tls`, which may be null, plain text is served only if the address is
  // out of other hosts' reach.
  static absl::StatusOr<std::unique_ptr<Endpoint>> Start(const FreeAddress& address, TlsContext tls, PageSource source);

  // Cuts the connections, and waits for the source's calls.
  ~Endpoint();

  int port() const { return listener_->port(); }

 private:
  struct Visit {
    Descriptor socket;  // Closed once the visit is over.
    Time start = Clock::now();
    std::atomic<bool> being_served = false;  // It has asked for the page, and has been neither refused nor sent it.
    std::jthread thread;
  };

  Endpoint(TlsContext tls, bool tls_only, PageSource source)
      : tls_(std::move(tls)), tls_only_(tls_only), source_(std::move(source)) {}

  void Accept(Descriptor socket);
  void Serve(Visit& visit);

  const TlsContext tls_;
  const bool tls_only_;
  const PageSource source_;
  std::once_flag warned_of_plain_text_;

  std::mutex mu_;
  std::condition_variable visit_ended_;
  std::list<Visit> visits_ ABSL_GUARDED_BY(mu_);  // The oldest first.

  std::unique_ptr<Listener> listener_;
};

}  // namespace recmeter::server
