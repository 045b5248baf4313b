#include "client/page/page.h"

#include <openssl/sha.h>

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/core/trainer/status_macros.h"
#include "client/page/page_data.h"

namespace recmeter::client {
namespace {

#include "assets.inc"

// By this the page's policy lets its own script run, and no other.
std::string DigestOf(const std::string& script) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(script.data()), script.size(), digest.data());
  return absl::Base64Escape(std::string(digest.begin(), digest.end()));
}

}  // namespace

absl::StatusOr<std::string> MakePage(const Client& client, const PageQuery& query) {
  CLIENT_ASSIGN_OR_RETURN(data, GatherPageData(client, query));
  // Every "<" is inside a string, where it might otherwise end the script.
  const std::string script = absl::StrCat(kLibrary, "\n(() => {\n\"use strict\";\nconst DATA = ",
                                          absl::StrReplaceAll(data, {{"<", "\\u003c"}}), ";\n", kScript, "})();\n");
  return absl::StrReplaceAll(kHtml, {{"{{digest}}", DigestOf(script)},
                                     {"{{style}}", kStyle},
                                     {"{{licence}}", absl::StrReplaceAll(kLicence, {{"&", "&amp;"}, {"<", "&lt;"}})},
                                     {"{{script}}", script}});
}

}  // namespace recmeter::client
