#include "client/cli/report/json_report.h"
#include "client/cli/report/table.h"
#include "client/cli/report/text_report.h"
#include "client/core/trainer/text.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"

namespace recmeter::client {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

v1::Snapshot Sample() {
  v1::Snapshot snapshot;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      R"pb(run: "k"
           sequence: 17
           rows: 140000
           window_rows: 50000
           backend: "gpu"
           dropped_rows: 1200
           tasks {
             name: "click"
             window { name: "auc" undefined: "one class" }
             window { name: "grouped_auc_valid" value: 1 }
             window { name: "grouped_auc" value: 0.5 }
             window { name: "groups" count: 17176 }
             lifetime { name: "auc" value: 0.8788931969832765 }
             lifetime { name: "auc_error_bound" value: 0.00002 }
             invalid_rows { weight: 1 label: 2 }
           })pb",
      &snapshot));
  return snapshot;
}

TEST(ReportTest, TableGivesReasonsAndLosses) {
  EXPECT_EQ(SnapshotText(Sample(), "run \"k\""), R"(run "k": 140,000 rows, 50,000 in the window, gpu backend

task   metric                            window  lifetime
click  auc                undefined (one class)  0.878893
click  auc_error_bound                           2.00e-05
click  grouped_auc_valid               1.000000
click  grouped_auc                     0.500000
click  groups                            17,176

invalid rows: 3 in task "click" (weight 1, prediction 0, label 2)
dropped rows: 1,200
incomplete lifetime values: 1,200 rows dropped
)");
}

TEST(ReportTest, IncompleteResultNamesItsMissingRanks) {
  v1::Snapshot snapshot = Sample();
  snapshot.set_incomplete(true);
  snapshot.add_missing_ranks(2);
  EXPECT_THAT(SnapshotText(snapshot, ""), HasSubstr("incomplete: missing ranks 2; 1,200 rows dropped\n"));
  EXPECT_THAT(SnapshotJson(snapshot), HasSubstr(R"("incomplete": true, "missing_ranks": [2])"));
}

TEST(ReportTest, RowsThatNeverArrivedMakeBothScopesIncomplete) {
  v1::Snapshot snapshot = Sample();
  snapshot.set_incomplete(true);
  snapshot.clear_dropped_rows();
  EXPECT_THAT(SnapshotJson(snapshot),
              HasSubstr(R"("gaps": {"window": "some rows never arrived", "lifetime": "some rows never arrived"})"));
}

TEST(ReportTest, JsonHasNullsWithReasonsAndWholeCounts) {
  EXPECT_THAT(SnapshotJson(Sample()),
              StartsWith(R"({"run": "k", "sequence": 17, "rows": 140000, "window_rows": 50000, "backend": "gpu", )"
                         R"("tasks": {"click": {"window": {"auc": null, "grouped_auc_valid": 1.0, )"
                         R"("grouped_auc": 0.5, "groups": 17176}, )"
                         R"("lifetime": {"auc": 0.8788931969832765, "auc_error_bound": 2e-05}, )"
                         R"("undefined": {"window.auc": "one class"}, )"
                         R"("invalid_rows": {"weight": 1, "prediction": 0, "label": 2}}}, "dropped_rows": 1200)"));
}

TEST(ReportTest, JsonDoublesAreShortest) {
  v1::Snapshot snapshot = Sample();
  snapshot.mutable_tasks(0)->mutable_lifetime(0)->set_value(1e23);  // Grisu2 gives 9.999999999999999e+22.
  EXPECT_THAT(SnapshotJson(snapshot), HasSubstr(R"("auc": 1e+23,)"));
}

TEST(ReportTest, NamesCannotSteerATerminal) {
  v1::Snapshot snapshot = Sample();
  snapshot.mutable_tasks(0)->set_name("a\x1b[2J\n\u009b");
  EXPECT_THAT(SnapshotText(snapshot, ""), HasSubstr(R"(a\x1b[2J\x0a\xc2\x9b  auc)"));
  EXPECT_THAT(SnapshotJson(snapshot), HasSubstr(R"("a\u001b[2J\n\u009b")"));
  EXPECT_EQ(Printable("é\xff\xc0\xaf\xed\xa0\x80\xe2\x80"), R"(é\xff\xc0\xaf\xed\xa0\x80\xe2\x80)");
}

TEST(ReportTest, ColumnsAlignByDisplayWidth) {
  Table table({"task", "rows"}, /*text_columns=*/1);
  table.AddRow({"点击率", "1"});
  table.AddRow({"é", "1,000"});
  EXPECT_EQ(table.Render(), "task     rows\n点击率      1\né       1,000\n");
}

}  // namespace
}  // namespace recmeter::client
