#include "client/files/row_reader.h"

#include <fstream>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "client/core/trainer/status_macros.h"
#include "client/files/batch_reader.h"
#include "tests/client/scratch_folder.h"
#include "tests/client/support.h"

namespace recmeter::client {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

struct File {
  ColumnRoles roles;
  Rows rows;
  std::vector<std::string> notes;
};

absl::StatusOr<File> Read(const std::string& text, std::string_view key_column = "") {
  const ScratchFolder folder;
  std::ofstream(folder.Path("rows.csv")) << text;
  CLIENT_ASSIGN_OR_RETURN(files, DataSet::Open({folder.Path("rows.csv")}, {.key = std::string(key_column)}));
  RowReader reader(std::move(files));
  File file{.roles = reader.roles()};
  CLIENT_RETURN_IF_ERROR(reader.Read(10'000'000, file.rows));
  file.notes = reader.Notes();
  return file;
}

TEST(RowReaderTest, EveryFormGivesTheCleanFilesRows) {
  for (const char* text : {
           "prediction,label\n0.75,1\n0.25,0\n",
           "prediction,label\n0.75,1\n0.25,0",
           "prediction\tlabel\n0.75\t1\n0.25\t0\n",
           "prediction|label\n0.75|1\n0.25|0\n",
           "prediction;label\n0,75;1\n0,25;0\n",
           "prediction;label\n0.75;1\n0.25;0\n",
           "prediction\tlabel\n0,75\t1\n2,5E-01\t0\n",
           "prediction,label\n\"0,75\",1\n\"0,25\",0\n",
           "\xef\xbb\xbfprediction,label\r\n0.75,1\r\n0.25,0\r\n",
           "prediction,label\r0.75,1\r0.25,0\r",
           "\"prediction\";\"label\"\n\"0.75\";\"1\"\n\"0.25\";\"0\"\n",
           " Prediction , LABELS \n +.75 , 1.0 \n 25e-2\xc2\xa0, 0 \n",
           "Model \"B\", with label\nsep=;\n\n;\nprediction;label\n\n0,75;1\n;\n0,25;0\n\n\n",
           ",prediction,label\n0,0.75,True\n1,0.25,FALSE\n",
           "label,note,prediction,\n1,\"a \"\"b\"\",\nc\",0.75,\n0,5\" disk,0.25\n",
           "# prediction label\n7.5e-01 1.0e+00\n2.5e-01 0.0e+00\n",
           "# prediction,label\n0.75 1\n0.25 0\n",
           "\"prediction\" \"label\"\n  0.75   1 \n  0.25   0 \n",
           "prediction and label\nof a model\nprediction,label\n0.75,1\n0.25,0\n",
           "note,prediction,label\n\"say \\\"hi\\\"\",0.75,1\n\"a\\\",b\",0.25,0\n",
           "note,prediction,label\n\"5\\\"\",0.75,1\n\"\",0.25,0\n",
           "note,prediction,label\n\"C:\\\",0.75,1\n\"a\\\"\"b\",0.25,0\n",
           "note,prediction,label\n\"5\\\" disk\",0.75,1\n\"C:\\\",0.25,0\n",
           "rating,prediction,label\nAverage,0.75,1\nTotal,0.25,0\n",
       }) {
    SCOPED_TRACE(text);
    const absl::StatusOr<File> file = Read(text);
    ASSERT_EQ(file.status(), absl::OkStatus());
    ASSERT_EQ(file->roles.tasks.size(), 1);
    EXPECT_EQ(file->roles.tasks[0].name, "default");
    EXPECT_THAT(file->rows.tasks[0].predictions, ElementsAre(0.75F, 0.25F));
    EXPECT_THAT(file->rows.tasks[0].labels, ElementsAre(1, 0));
  }
}

TEST(RowReaderTest, EveryDoubtGivesItsLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "it is empty"},
      {"0.75,1\n0.25,0\n", "line 1: expected a header"},
      {"0.75,1\nprediction,label\n0.25,0\n", "line 1: expected a header"},
      {"Title\nscore;click\n0,5;1\n", "line 2: expected a header"},
      {"prediction,target\n0.5,1\n", R"(line 1: column "prediction" has no "label")"},
      {"a_prediction,a_label,weight\n0.5,1,2\n", R"(column "weight" has no "prediction")"},
      {"prediction,label,Label\n0.5,1,0\n", "columns 2 (\"label\") and 3 (\"Label\")"},
      {"prediction,label\n0.5,1\n0.5x,1\n", R"(line 3: column "prediction": "0.5x" is not a number)"},
      {"prediction,label\r\n50%,1\r\n", R"(line 2: column "prediction": "50%")"},
      {"prediction,label\n\x1b[2J,1\n", R"("\x1b[2J" is not a number)"},
      {"prediction,label\n0,5,1\n", "line 2: 3 cells where the header has 2"},
      {"prediction,label,\n0,5,1\n", "line 2: 3 cells where the header has 2"},
      {"prediction,label,note\n0.5,1,\"a\nb\"\n0.5\n", "line 4: 1 cell where the header has 3"},
      {"prediction,label\n\"0.5,1\n0.5,1\n", "line 2: a quote is never closed"},
      {"prediction,label\n\"0.\"5,1\n", "line 2: text follows a closing quote"},
      {"prediction,label\n0.5,1\nlabel,prediction\n", "line 3: another header follows"},
      {"user,prediction,label\nann,0.5,1\nbo,0.25,0\nTotal,0.75,1\n", R"(line 4: the row has "Total" and the sums)"},
      {"prediction;label;weight\n0,5;1;1.234\n", "use one decimal mark"},
      {"prediction\tlabel\n987\t0\n1,234\t1\n", R"(line 3: the "," in "1,234" may mark decimals or thousands)"},
      {"prediction,label\n" + std::string(5 << 20, '1'), "line 2: the row is over 4 MiB"},
      {"\x1f\x8b\x08", "cut short"},
      {"\xff\xfep", "UTF-16"},
      {std::string("p\0r\0", 4), "UTF-16"},
      {"[{\"prediction\": 0.5}]", "JSON array"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(Read(text).status(), Fails(absl::StatusCode::kInvalidArgument, cause)) << cause;
  }
  EXPECT_THAT(Read("prediction,label\n", "user").status().ToString(), HasSubstr("no column \"user\" to group by"));
}

TEST(RowReaderTest, FindsTasksAndSaysWhatItPassedOver) {
  const File file =
      Must(Read("Report\nLike Label,click_prediction,like_prediction,click_label,click_weight,day\n"
                "1,0.5,0.25,0,3,x\n,,,,,\n"));
  ASSERT_EQ(file.roles.tasks.size(), 2);
  EXPECT_EQ(file.roles.tasks[0].name, "like");
  EXPECT_THAT(file.rows.tasks[0].predictions, ElementsAre(0.25F));
  EXPECT_THAT(file.rows.tasks[0].weights, ElementsAre());
  EXPECT_THAT(file.rows.tasks[1].weights, ElementsAre(3));
  EXPECT_THAT(file.notes, ElementsAre(HasSubstr("1 line above"), HasSubstr("1 row of empty"), HasSubstr("\"day\"")));
}

TEST(RowReaderTest, KeepsTheDigitsOfAFloat64) {
  const File file = Must(Read("prediction,label\n0.999999999,1\n1e-60,1\n1e400,1\n"));
  EXPECT_THAT(file.rows.tasks[0].predictions, ElementsAre(0.999999999, 1e-60, std::numeric_limits<double>::infinity()));
}

// The lines of each batch of about two rows.
absl::StatusOr<std::vector<std::vector<int64_t>>> Batches(const std::string& sessions, int64_t held_rows) {
  const ScratchFolder folder;
  std::string text = "prediction,label,user,request\n";
  for (const char request : sessions) text += absl::StrFormat("0.5,1,%c,%c\n", absl::ascii_tolower(request), request);
  std::ofstream(folder.Path("rows.csv")) << text;
  const std::vector<InputChoice> inputs = {{.name = "user", .integer = true, .session = true},
                                           {.name = "request", .integer = true, .session = true}};
  CLIENT_ASSIGN_OR_RETURN(files, DataSet::Open({folder.Path("rows.csv")}, {.inputs = inputs}));
  BatchReader reader(RowReader(std::move(files)), /*whole_sessions=*/true, /*batch_rows=*/2, held_rows);
  for (std::vector<std::vector<int64_t>> batches;;) {
    CLIENT_ASSIGN_OR_RETURN(cut, reader.Next(/*max_rows=*/0));
    if (cut.count == 0) return batches;
    const auto first = reader.rows().places.begin() + cut.first;
    batches.emplace_back(first, first + cut.count);
  }
}

TEST(BatchReaderTest, GathersSessionsWithinSessions) {
  EXPECT_THAT(Must(Batches("abAcab", 100)), ElementsAre(ElementsAre(5), ElementsAre(4, 2, 6), ElementsAre(3, 7)));
}

TEST(BatchReaderTest, OnlyASortedFileMayBeLongerThanWhatIsHeld) {
  EXPECT_THAT(Must(Batches("aabbbbbbcd", 1)),
              ElementsAre(ElementsAre(2, 3), ElementsAre(4, 5, 6, 7, 8, 9), ElementsAre(10, 11)));
  EXPECT_THAT(Batches("aabbccdda", 1).status(),
              Fails(absl::StatusCode::kInvalidArgument, "line 10: this row's session had rows in an earlier batch"));
}

TEST(RowReaderTest, MissingValuesBecomeNan) {
  const File file = Must(Read("prediction,label,weight,user\n,1,1,1\n0.5,NA,,1\n0.5,1,1,\n", "user"));
  EXPECT_THAT(file.rows.tasks[0].predictions, ElementsAre(IsNan(), 0.5F, IsNan()));
  EXPECT_THAT(file.rows.tasks[0].labels, ElementsAre(1, IsNan(), 1));
  EXPECT_THAT(file.rows.tasks[0].weights, ElementsAre(1, IsNan(), 1));
  EXPECT_THAT(file.notes, ElementsAre(HasSubstr("1 row with an empty grouping key")));
}

TEST(RowReaderTest, RecordsSurviveTheBordersOfTheBuffer) {
  // The row's length is odd, so the reads of a long file end at every place in it.
  const std::string row = " \"a\"\"\",.5,1\r\n";
  std::string text = "user,prediction,label\r\n";
  for (int i = 0; i < 400'000; ++i) text += row;
  const File file = Must(Read(text, "User"));
  EXPECT_EQ(file.rows.places.back(), 400'001);
  EXPECT_EQ(std::ranges::count(file.rows.keys, Must(ParseKey("a\""))), 400'000);
  EXPECT_EQ(std::ranges::count(file.rows.tasks[0].predictions, 0.5F), 400'000);
}

TEST(KeyTest, IntegersKeepAllTheirBits) {
  EXPECT_EQ(Must(ParseKey("9007199254740993")), 9007199254740993U);
  EXPECT_EQ(Must(ParseKey("18446744073709551615")), ~uint64_t{0});
  EXPECT_EQ(Must(ParseKey("-9223372036854775808")), uint64_t{1} << 63);
  EXPECT_EQ(Must(ParseKey("42.0")), 42);
  EXPECT_EQ(Must(ParseKey("-4.200000000000000000e+01")), Must(ParseKey("-42")));
}

TEST(KeyTest, DifferentTextsAreDifferentGroups) {
  std::set<uint64_t> keys;
  for (const char* text : {"7", "007", "ann", "Ann", "12e345", "18446744073709551616", "18446744073709551617"}) {
    EXPECT_TRUE(keys.insert(Must(ParseKey(text))).second) << text;
  }
  EXPECT_EQ(Must(ParseKey("a")), 0xaf63dc4c8601ec8cU) << "senders of different releases must agree";
}

TEST(KeyTest, RoundedKeysAreRefused) {
  for (const char* text : {"6.55097E+18", "6,55E+18", "1e+18", "9007199254740992.0", "9.007199254740992000e+15"}) {
    EXPECT_THAT(ParseKey(text).status(), Fails(absl::StatusCode::kInvalidArgument, "rounded")) << text;
  }
}

}  // namespace
}  // namespace recmeter::client
