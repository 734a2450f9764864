#include "hd/report.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/tables/folder.hpp"
#include "tools/command.hpp"
#include "tools/runs.hpp"

namespace hd::cli {
namespace {

namespace fs = std::filesystem;

bool same_bytes(const fs::path& one, const fs::path& other) {
    using Bytes = std::istreambuf_iterator<char>;
    std::ifstream first(one, std::ios::binary);
    std::ifstream second(other, std::ios::binary);
    return std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

int report(const Arguments& arguments) {
    const std::vector<fs::path> stores = stores_of(arguments);
    fs::path page = output_of(arguments, report_name);
    const std::string extension = input::lower_case(page.extension().string());
    if (extension != ".html" && extension != ".htm") page /= report_name;

    const std::string name = page.filename().string();
    const std::array<std::string_view, 1> names = {name};
    ResultFolder folder({.folder = page.has_parent_path() ? page.parent_path() : ".", .overwrite = true}, names);
    write_report(stores, folder.draft(name));
    std::error_code unknown;
    if (arguments.has("overwrite") || !fs::exists(fs::symlink_status(page, unknown))) {
        folder.commit();
    } else if (!same_bytes(page, folder.draft(name))) {
        throw OutputError(page.string() + " is another page. Choose another name, or replace it with --overwrite.");
    }
    spdlog::info("The report is {}", page.string());
    return status_done;
}

Command report_command() {
    return {.name = "report",
            .usage = "RUN... [-o PAGE] [options]",
            .summary = "show one run or many as a web page",
            .options = {{"output,o", "page", "an .html file, or a folder for report.html (default: the run's folder)"},
                        {"overwrite", "", "replace a page that differs"}},
            .run = report};
}

const Listed report_listed(40, report_command);

}  // namespace
}  // namespace hd::cli
