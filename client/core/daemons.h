#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/core/connection.h"
#include "client/core/spills.h"
#include "client/core/spread_list.h"

namespace recmeter::client {

// `error`, with `address` in front unless it has it already.
absl::Status Naming(const std::string& address, const absl::Status& error);

// What `ask` answers. If that comes in pages, it asks for one after another and joins them.
template <typename Request, typename Function>
auto AskWhole(const Request& request, const Function& ask) {
  auto whole = ask(request);
  if constexpr (requires { request.page_token(); }) {
    constexpr int kMostRestarts = 10;
    Request next = request;
    for (int restarts = 0; whole.ok() && !whole->next_page_token().empty();) {
      next.set_page_token(std::exchange(*whole->mutable_next_page_token(), ""));
      if (auto page = ask(next); page.ok()) {
        whole->MergeFrom(*page);
      } else if (absl::IsAborted(page.status()) && ++restarts < kMostRestarts) {  // A history was thinned meanwhile.
        whole = ask(request);
      } else {
        return page;
      }
    }
  }
  return whole;
}

// The daemons of a list, as if they were one: a call about a run goes to those that have it, and their answers are
// merged as spread_merge.h says. Every reader's calls pass through here. Safe to use from many threads.
//
// A request is read by its fields' names. It goes only to the daemons of the tasks that it names in `task`, `task_a`,
// `task_b` or `tasks`. Each daemon gets its own `run` and `run_id`, and is asked until it gives no `next_page_token`.
// If a part is missing, an answer that has snapshots says so, and any other call fails.
class Daemons {
 public:
  // As Connection::Create, but the address may be a list with commas.
  static absl::StatusOr<std::shared_ptr<const Daemons>> Create(const ConnectionOptions& options,
                                                               const Credentials& credentials);

  explicit Daemons(std::vector<std::shared_ptr<const Connection>> connections)
      : connections_(std::move(connections)), away_at_(connections_.size()) {}

  // At least one, in the order of the list.
  const std::vector<std::shared_ptr<const Connection>>& each() const { return connections_; }
  // Null if the list lacks it.
  std::shared_ptr<const Connection> Named(const std::string& server) const;

  // Of them all.
  absl::Status CheckHealth() const;

  // These two are Connection's.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Read(Connection::Method<Request, Response> method, std::string_view run,
                                const Request& request, absl::Duration wait = absl::ZeroDuration()) const {
    return Ask<Response>(request,
                         [&](const Connection& one, const Request& own) { return one.Read(method, run, own, wait); });
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Connection::Method<Request, Response> method, std::string_view run,
                                const Request& request) const {
    return Ask<Response>(request,
                         [&](const Connection& one, const Request& own) { return one.Call(method, run, own); });
  }

  // As Read, with all the pages.
  template <typename Request, typename Response>
  absl::StatusOr<Response> ReadWhole(Connection::Method<Request, Response> method, std::string_view run,
                                     const Request& request) const {
    return AskWhole(request, [&](const Request& page) { return Read(method, run, page); });
  }

 private:
  using Message = google::protobuf::Message;
  using AskOne = std::function<absl::Status(const Connection&, const Message& request, Message& response)>;

  template <typename Response, typename Request, typename Function>
  absl::StatusOr<Response> Ask(const Request& request, const Function& ask) const {
    if (connections_.size() == 1) return ask(*connections_.front(), request);
    const auto ask_one = [&](const Connection& one, const Message& own, Message& response) {
      absl::StatusOr<Response> answer =
          AskWhole(static_cast<const Request&>(own), std::bind_front(ask, std::cref(one)));
      if (answer.ok()) static_cast<Response&>(response).Swap(&*answer);
      return answer.status();
    };
    Response response;
    CLIENT_RETURN_IF_ERROR(Gather(request, ask_one, response));
    return response;
  }

  // The call that is made of each is `ask`, but for those with a function of their own.
  absl::Status Gather(const Message& request, const AskOne& ask, Message& response) const;
  absl::Status Gather(const v1::DescribeRunRequest& request, const AskOne& ask,
                      v1::DescribeRunResponse& response) const;
  absl::Status Gather(const v1::ListRunsRequest& request, const AskOne& ask, v1::ListRunsResponse& response) const;
  absl::Status Gather(const v1::ListMetricsRequest& request, const AskOne& ask,
                      v1::ListMetricsResponse& response) const;
  absl::Status Gather(const v1::OpenRunRequest& request, const AskOne& ask, v1::OpenRunResponse& response) const;
  absl::Status Gather(const v1::DeleteRunRequest& request, const AskOne& ask, v1::DeleteRunResponse& response) const;

  // The run of that name, joined. With an id, only that run will do.
  absl::StatusOr<v1::RunInfo> Find(const std::string& name, const std::string& id = "") const;
  // What each daemon has under its one of the names. With an id, only that run's parts will do.
  std::vector<Sighting> Look(const std::vector<std::string>& names, const std::string& id) const;
  std::vector<Holdings> ListEach(const v1::ListRunsRequest& request) const;

  Host AskForEvaluations(Sighting sighting) const;
  // Those of the run's family that have evaluations, but not on the daemons of its first `parts_to_skip`.
  std::vector<Host> FindHosts(const v1::RunInfo& run, size_t parts_to_skip) const;

  // If `request` chooses an evaluation of `run` in that `field`, returns it and gives `run` its tasks, where it has
  // them.
  absl::StatusOr<v1::Snapshot> PlaceEvaluation(const Message& request, const std::string& field,
                                               v1::RunInfo& run) const;

  // A call that any daemon answers at once, so that one that does not need not keep the others' answers waiting.
  template <typename Request, typename Response>
  absl::StatusOr<Response> AskBriefly(size_t daemon, Connection::Method<Request, Response> method, std::string_view run,
                                      const Request& request) const;

  const std::vector<std::shared_ptr<const Connection>> connections_;
  mutable std::mutex mu_;
  mutable std::vector<std::optional<absl::Time>> away_at_;  // The end of each one's latest such call, if it failed.
};

}  // namespace recmeter::client
