// What needs no second trainer. tests/python/test_private_daemon.py has ranks that are processes.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <future>
#include <set>

#include "absl/strings/str_cat.h"
#include "recmeter/client.h"
#include "tests/client/built_daemon.h"

namespace recmeter::client {
namespace {

std::unique_ptr<PrivateDaemon> Join(uint32_t rank, uint32_t world_size) {
  return Must(PrivateDaemon::Join({.program = BuiltDaemonProgram(),
                                   .flags = {"--backend", "cpu"},
                                   .launch_id = absl::StrCat("the launch of ", getpid()),
                                   .rank = rank,
                                   .world_size = world_size}));
}

std::filesystem::path FolderOf(const std::string& address) {
  return std::filesystem::path(address.substr(address.find('/'))).parent_path();
}

absl::Status Health(const std::string& address) { return Must(Client::Create({.address = address})).CheckHealth(); }

TEST(PrivateDaemonTest, RanksThatComeTogetherShareOneUntilTheLastLeaves) {
  constexpr uint32_t kRanks = 8;
  std::vector<std::future<std::unique_ptr<PrivateDaemon>>> joining;
  for (uint32_t rank = 0; rank < kRanks; ++rank) joining.push_back(std::async(std::launch::async, Join, rank, kRanks));
  std::vector<std::unique_ptr<PrivateDaemon>> shares;
  std::set<std::string> addresses;
  for (auto& rank : joining) addresses.insert(shares.emplace_back(rank.get())->address());
  ASSERT_EQ(addresses.size(), 1);
  shares.resize(1);
  EXPECT_EQ(Health(*addresses.begin()), kOkStatus);
  shares.clear();
  EXPECT_FALSE(exists(FolderOf(*addresses.begin())));
}

TEST(PrivateDaemonTest, WaitsForALateRank) {
  const std::string address = Join(0, 2)->address();
  EXPECT_EQ(Join(1, 2)->address(), address);
  EXPECT_FALSE(exists(FolderOf(address)));
}

TEST(PrivateDaemonTest, ForkedChildDoesNotGiveTheShareUp) {
  std::unique_ptr<PrivateDaemon> share = Join(0, 1);
  const pid_t child = fork();
  if (child == 0) {
    share.reset();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(Health(share->address()), kOkStatus);
}

TEST(PrivateDaemonTest, KeepsNoPipeThatItInherits) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_NONBLOCK), 0);
  const std::unique_ptr<PrivateDaemon> share = Join(0, 1);
  close(ends[1]);
  char byte = 0;
  EXPECT_EQ(read(ends[0], &byte, 1), 0);
  close(ends[0]);
}

TEST(PrivateDaemonTest, SaysWhyItCannotStart) {
  EXPECT_THAT(PrivateDaemon::Join({.program = "/nonexistent/recmeterd"}).status(),
              Fails(absl::StatusCode::kFailedPrecondition, "No such file"));
  EXPECT_THAT(PrivateDaemon::Join({.program = BuiltDaemonProgram(), .flags = {"--backend", "none"}}).status(),
              Fails(absl::StatusCode::kFailedPrecondition, "did not start"));
}

}  // namespace
}  // namespace recmeter::client
