// What a damaged data folder, or a run that cannot be loaded, costs.

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "server/storage/format.h"
#include "server/storage/segment.h"
#include "tests/server/storage_fixture.h"

namespace recmeter::server {
namespace {

using absl::StatusCode;

class DamageTest : public StorageTest {
 protected:
  void SetUp() override {
    Begin();
    Open("other");
    {
      FakeWriter writer = Writer();
      Send(writer, 1, 6);
    }
    segments_ = Segments();
    ASSERT_GE(segments_.size(), 2);
    Stop();
  }

  void ExpectOutOfService(const std::string& text) {
    const auto before = files_.Contents();
    Restart();
    EXPECT_THAT(registry_->Find("run").status(), Fails(StatusCode::kDataLoss, text));
    EXPECT_EQ(Find("other")->Damage(), absl::OkStatus());
    Stop();
    EXPECT_TRUE(files_.Contents() == before);
  }

  std::map<std::string, std::string> segments_;
};

TEST_F(DamageTest, AnySyncedByteThatChangesTakesOnlyItsRunOut) {
  for (const auto& [path, contents] : segments_) {
    for (size_t at = 0; at < contents.size() && !HasFailure(); at += at < 70 ? 8 : 211) {
      SCOPED_TRACE(absl::StrCat(path, " at ", at));
      files_.Edit(path, [&](std::string& bytes) { bytes[at] ^= 0x10; });
      ExpectOutOfService(path);
      files_.Edit(path, [&](std::string& bytes) { bytes[at] ^= 0x10; });
    }
  }
  Restart();
  EXPECT_EQ(Mismatches(sent_), "");
}

TEST_F(DamageTest, MissingOrShortenedSegmentIsNoTornTail) {
  for (const auto& [path, contents] : segments_) {
    SCOPED_TRACE(path);
    files_.Edit(path, [](std::string& bytes) { bytes.pop_back(); });
    ExpectOutOfService("out of service");
    ASSERT_TRUE(files_.Remove(path).ok());
    ExpectOutOfService("out of service");
    files_.Edit(path, [whole = contents](std::string& bytes) { bytes = whole; });
  }
}

TEST_F(DamageTest, WithoutItsSyncMarkALogHasNoTornTail) {
  const std::string mark = std::filesystem::path(segments_.begin()->first).replace_filename("synced");
  for (const bool missing : {false, true}) {
    files_.Edit(mark, [](std::string& bytes) { bytes.at(3) ^= 1; });
    if (missing) files_.Remove(mark).IgnoreError();
    for (const auto& [path, contents] : segments_) {
      SCOPED_TRACE(path);
      const auto flip = [](std::string& bytes) { bytes.back() ^= 1; };
      files_.Edit(path, flip);
      ExpectOutOfService(mark + " is missing or damaged");
      files_.Edit(path, flip);
    }
    Restart();
    EXPECT_EQ(Mismatches(sent_), "");
    Stop();
  }
}

TEST_F(DamageTest, LostCatalogueStopsTheStartAndNothingIsChanged) {
  const std::string path = temporary_.path() + "/catalogue.db";
  const auto before = files_.Contents();
  const auto refused = Fails(StatusCode::kDataLoss, "is missing or empty");
  std::filesystem::rename(path, path + ".saved");
  EXPECT_THAT(TryStart(), refused);
  EXPECT_FALSE(std::filesystem::exists(path));
  std::ofstream(path).close();
  EXPECT_THAT(TryStart(), refused);
  ASSERT_TRUE(RunCatalogue::Open(path).ok());
  EXPECT_THAT(TryStart(), refused);
  EXPECT_TRUE(files_.Contents() == before);
  std::filesystem::rename(path + ".saved", path);
  Restart();
  EXPECT_EQ(Mismatches(sent_), "");
}

TEST_F(DamageTest, DamagedRunCanOnlyBeDeleted) {
  files_.Edit(segments_.begin()->first, [](std::string& bytes) { bytes.clear(); });
  Restart();
  EXPECT_THAT(TryOpen("run", kWindowRows).status(), Fails(StatusCode::kDataLoss, "out of service"));
  EXPECT_THAT(Writer().EndStatus(), Fails(StatusCode::kDataLoss, "out of service"));
  EXPECT_THAT(BeginRead(*Find(), {.max_age = std::chrono::years(10)}).Get().status(), Fails(StatusCode::kDataLoss, ""));
  Pending<Done> deleted;
  registry_->Delete("run", deleted.reply());
  ASSERT_TRUE(deleted.Get().ok());
  EXPECT_FALSE(files_.Contents().contains(segments_.begin()->first));
  EXPECT_TRUE(TryOpen("run").value().created);
}

TEST_F(DamageTest, NewerSegmentIsRefusedByItsVersion) {
  files_.Edit(segments_.rbegin()->first, [](std::string& bytes) {
    bytes[8] = kLogVersion + 1;
    bytes.replace(0, 40, WithChecksum(bytes.substr(0, 32)));
  });
  ExpectOutOfService(absl::StrCat("has format version ", kLogVersion + 1));
}

TEST_F(DamageTest, NewerCatalogueIsRefusedByItsVersion) {
  // SQLite keeps its user version, big-endian, in bytes 60 to 63.
  std::fstream(temporary_.path() + "/catalogue.db", std::ios::in | std::ios::out).seekp(63).put(3);
  EXPECT_THAT(TryStart(), Fails(StatusCode::kFailedPrecondition, "has format version 3"));
}

TEST_F(DamageTest, RunThatCrashesRecoveryTwiceIsQuarantinedUntilItsMarkersGo) {
  for (int crash = 0; crash < 2; ++crash) {
    device_.FailNext("Append", absl::InternalError("illegal address"));
    EXPECT_THAT(TryStart(), Fails(StatusCode::kUnavailable, "device fault"));
    Stop();
  }
  ExpectOutOfService("quarantined");
  for (const auto& [path, contents] : files_.Contents()) {
    if (path.find("/recovering.") != std::string::npos) files_.Remove(path).IgnoreError();
  }
  Restart();
  EXPECT_EQ(Mismatches(sent_), "");
}

TEST_F(DamageTest, RunThatDoesNotFitAtTheStartReturnsOnceItDoes) {
  device_.FailNext("OpenWindow", absl::ResourceExhaustedError("no memory"));
  Restart();
  EXPECT_EQ(Now().rows, 60);
  FakeWriter refused = Writer();
  device_.FailNext("OpenWindow", absl::ResourceExhaustedError("no memory"));
  refused.Send(PartOf(RowsOf(7), 7));
  EXPECT_THAT(refused.EndStatus(), Fails(StatusCode::kResourceExhausted, "no memory"));
  FakeWriter writer = Writer();
  Send(writer, 7, 7);
  EXPECT_EQ(Mismatches(sent_), "");
}

}  // namespace
}  // namespace recmeter::server
