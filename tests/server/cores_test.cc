#include "metrics/cores.h"

#include <gtest/gtest.h>

#include "tests/server/temporary_folder.h"

namespace recmeter::server {
namespace {

// A machine of 64 cores, whose /proc and /sys are in a temporary folder.
class CoresTest : public testing::Test {
 protected:
  void Write(const std::string& path, const std::string& text) {
    const std::filesystem::path file = root_.path() + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text << '\n';
  }

  int Cores() const { return CoresWithinQuota(64, root_.path()); }

 private:
  TemporaryFolder root_;
};

TEST_F(CoresTest, Version2TakesTheLowestQuotaOnTheWayUp) {
  EXPECT_EQ(Cores(), 64);
  Write("/proc/self/cgroup", "0::/pods/pod/job");
  Write("/proc/self/mountinfo", "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  Write("/sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  Write("/sys/fs/cgroup/pods/pod/job/cpu.max", "max 100000");
  EXPECT_EQ(Cores(), 64);
  Write("/sys/fs/cgroup/pods/cpu.max", "9000000 100000");
  EXPECT_EQ(Cores(), 64);
  Write("/sys/fs/cgroup/pods/pod/cpu.max", "125000 50000");
  EXPECT_EQ(Cores(), 3);
  Write("/sys/fs/cgroup/pods/pod/job/cpu.max", "800000 100000");
  EXPECT_EQ(Cores(), 3);
  Write("/sys/fs/cgroup/pods/pod/job/cpu.max", "1000 100000");
  EXPECT_EQ(Cores(), 1);
}

TEST_F(CoresTest, Version2InANamespace) {
  Write("/proc/self/cgroup", "0::/");
  Write("/proc/self/mountinfo", "30 20 0:26 / /sys/fs/cgroup ro - cgroup2 cgroup rw");
  Write("/sys/fs/cgroup/cpu.max", "400000 100000");
  EXPECT_EQ(Cores(), 4);
}

TEST_F(CoresTest, Version1InAContainerThatMountsItsOwnGroup) {
  Write("/proc/self/cgroup", "4:cpu,cpuacct:/docker/id/job\n3:cpuset:/elsewhere\n0::/");
  Write("/proc/self/mountinfo", "31 30 0:27 /docker/id /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct");
  const auto limit = [&](const std::string& group, const std::string& quota) {
    Write("/sys/fs/cgroup/cpu,cpuacct" + group + "/cpu.cfs_quota_us", quota);
    Write("/sys/fs/cgroup/cpu,cpuacct" + group + "/cpu.cfs_period_us", "100000");
  };
  limit("/job", "-1");
  EXPECT_EQ(Cores(), 64);
  limit("", "600000");
  EXPECT_EQ(Cores(), 6);
  limit("/job", "200000");
  EXPECT_EQ(Cores(), 2);
}

}  // namespace
}  // namespace recmeter::server
