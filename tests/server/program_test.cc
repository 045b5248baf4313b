// recmeterd as a process.

#include <fcntl.h>
#include <grpcpp/create_channel.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "server/app/serve.h"
#include "server/base/descriptor.h"
#include "tests/server/service_fixture.h"

namespace recmeter::server {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::MatchesRegex;

// A recmeterd that sees no GPU. It listens on a free port unless the flags say where.
class Program {
 public:
  explicit Program(std::vector<std::string> flags) {
    if (std::ranges::count(flags, "--listen") == 0) flags.insert(flags.end(), {"--listen", "127.0.0.1:0"});
    flags.insert(flags.begin(), {"env", "CUDA_VISIBLE_DEVICES=", RECMETERD});
    std::vector<char*> argv(flags.size() + 1);
    std::ranges::transform(flags, argv.begin(), [](std::string& flag) { return flag.data(); });
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    std::array<Descriptor, 3> child_ends;
    for (int fd = 0; fd < 3; ++fd) {
      std::array<int, 2> ends{};
      EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
      child_ends[fd] = Descriptor(ends[fd == 0 ? 0 : 1]);
      pipes_[fd] = Descriptor(ends[fd == 0 ? 1 : 0]);
      posix_spawn_file_actions_adddup2(&actions, child_ends[fd].get(), fd);
    }
    if (posix_spawnp(&pid_, "env", &actions, nullptr, argv.data(), environ) != 0) std::abort();
    posix_spawn_file_actions_destroy(&actions);
  }

  ~Program() {
    if (!ended_) Stop(SIGKILL);
  }

  pid_t pid() const { return pid_; }
  void CloseInput() { pipes_[0] = Descriptor(); }

  // Waits until it is ready.
  std::string Address() {
    for (char c = 0; !output.ends_with('\n') && read(pipes_[1].get(), &c, 1) == 1;) output += c;
    const std::string ready = "listening on ";
    if (output.starts_with(ready)) return output.substr(ready.size(), output.size() - ready.size() - 1);
    throw std::runtime_error("recmeterd did not start");
  }

  // The exit status, or -1 for death by a signal.
  int Wait() {
    for (char c = 0; read(pipes_[2].get(), &c, 1) == 1;) errors += c;
    for (char c = 0; read(pipes_[1].get(), &c, 1) == 1;) output += c;
    int status = 0;
    waitpid(pid_, &status, 0);
    ended_ = true;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  int Stop(int signal) {
    kill(pid_, signal);
    return Wait();
  }

  std::string output;
  std::string errors;

 private:
  pid_t pid_ = 0;
  std::array<Descriptor, 3> pipes_;
  bool ended_ = false;
};

void ExpectFailure(const std::vector<std::string>& flags, int status, const std::string& cause) {
  Program program(flags);
  EXPECT_EQ(program.Wait(), status) << cause;
  EXPECT_THAT(program.errors, HasSubstr(cause));
  EXPECT_EQ(program.output, "");
}

std::unique_ptr<Stub> OpenRun(const std::string& address, const std::string& name) {
  auto stub = v1::RecmeterService::NewStub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
  v1::OpenRunResponse response;
  const auto request = Parse<v1::OpenRunRequest>("run: '" + name + "' config { tasks { name: 'a' } window_rows: 9 }");
  EXPECT_TRUE(stub->OpenRun(NewContext().get(), request, &response).ok());
  return stub;
}

TEST(ProgramTest, PrintsItsVersionAndHelp) {
  Program version({"--version"});
  EXPECT_EQ(version.Wait(), 0);
  EXPECT_EQ(version.output, "recmeterd " RECMETER_VERSION "\n");
  Program help({"--help"});
  EXPECT_EQ(help.Wait(), 0);
  EXPECT_THAT(help.output, HasSubstr("--warmup-iterations"));
}

TEST(ProgramTest, RefusesBadFlags) {
  ExpectFailure({"--backend", "tpu"}, 2, "--backend");
  ExpectFailure({"--cuda-graph", "maybe"}, 2, "--cuda-graph");
  ExpectFailure({"--num-runtimes", "0"}, 2, "--num-runtimes");
  ExpectFailure({"--warmup-iterations", "-1"}, 2, "--warmup-iterations");
  ExpectFailure({"--devices", "0,0"}, 2, "twice");
  ExpectFailure({"--listen", "127.0.0.1"}, 1, "HOST:PORT");
  ExpectFailure({"--backend", "gpu"}, 1, "needs a usable device");
}

TEST(ProgramTest, LogsItsSettingsAndEscapesNames) {
  Program program({"--cuda-graph", "off", "--warmup-iterations", "11", "--num-runtimes", "2"});
  OpenRun(program.Address(), "a\\nb\\033[2J");
  EXPECT_EQ(program.Stop(SIGINT), 0);
  EXPECT_THAT(program.output, MatchesRegex("listening on 127\\.0\\.0\\.1:[1-9][0-9]*\n"));
  EXPECT_THAT(program.errors, AllOf(HasSubstr("--cuda-graph off --warmup-iterations 11 --num-runtimes 2"),
                                    HasSubstr("cpu engine, since no device is usable"),
                                    HasSubstr("keeps nothing on disk"), HasSubstr(R"("a\x0ab\x1b[2J")")));
}

TEST(ProgramTest, SigtermStopsItDespiteIdleStreamsAndWaitingReads) {
  Program program({"--log-level", "error"});
  const auto stub = OpenRun(program.Address(), "r");
  RawStream silent(*stub);
  RawStream writer(*stub, "run: 'r' writer_id: 'w'");
  const auto context = NewContext();
  const auto watch = stub->WatchSnapshots(context.get(), Parse<v1::WatchSnapshotsRequest>("run: 'r'"));
  v1::WatchSnapshotsResponse response;
  ASSERT_TRUE(watch->Read(&response));
  EXPECT_EQ(program.Stop(SIGTERM), 0);
  EXPECT_EQ(program.errors, "");
  EXPECT_THAT(writer.AwaitEnd(), Fails(grpc::UNAVAILABLE, "stopping"));
  EXPECT_THAT(watch->Finish(), Fails(grpc::UNAVAILABLE, "stopping"));
  EXPECT_EQ(silent.AwaitEnd().error_code(), grpc::UNAVAILABLE);
}

TEST(ProgramTest, SecondDaemonOnAPortFails) {
  Program first({});
  ExpectFailure({"--listen", first.Address()}, 1, "already in use");
  OpenRun(first.Address(), "r");
}

TEST(ProgramTest, TakesASocketOnlyFromADeadDaemon) {
  std::string folder = testing::TempDir() + "recmeterd-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const std::string address = "unix:" + folder + "/socket";
  Program first({"--listen", address});
  EXPECT_EQ(first.Address(), address);
  ExpectFailure({"--listen", address}, 1, "already in use");
  OpenRun(address, "r");
  first.Stop(SIGKILL);
  Program heir({"--listen", address});
  EXPECT_EQ(heir.Address(), address);
  EXPECT_EQ(heir.Stop(SIGTERM), 0);
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  std::ofstream(folder + "/socket") << "precious";
  ExpectFailure({"--listen", address}, 1, "not a socket");
  std::filesystem::remove_all(folder);
}

TEST(ProgramTest, StopsWithItsInputOrItsParentOnlyIfAsked) {
  Program parent({});
  parent.CloseInput();
  Program child({"--parent-pid", std::to_string(parent.pid())});
  Program piped({"--stop-on-stdin-close"});
  for (Program* program : {&parent, &child, &piped}) OpenRun(program->Address(), "r");
  piped.CloseInput();
  EXPECT_EQ(piped.Wait(), 0);
  parent.Stop(SIGKILL);
  EXPECT_EQ(child.Wait(), 0);
  EXPECT_THAT(child.errors, HasSubstr("parent process is gone"));
}

TEST(ProgramDeathTest, DeviceFaultExitsWithAnError) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  FakeDevice device;
  const auto start_runtimes = [&](const FaultHandler& on_fault) {
    std::vector<std::unique_ptr<Runtime>> runtimes;
    Runtime& runtime = *runtimes.emplace_back(device.StartRuntime(0, on_fault));
    runtime.Call([&] { runtime.NoteFault(absl::InternalError("illegal address")).IgnoreError(); });
    return runtimes;
  };
  EXPECT_EXIT(_exit(Serve({.listen = "127.0.0.1:0", .start_runtimes = start_runtimes}, {})), testing::ExitedWithCode(1),
              "device fault: illegal address");
}

}  // namespace
}  // namespace recmeter::server
