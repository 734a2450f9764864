#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <fstream>

#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/text/growing_table.hpp"
#include "pipeline/live/triggers/link.hpp"
#include "tests/support/scratch.hpp"

namespace hd {
namespace {

std::string text_of(const std::filesystem::path& path) {
    std::ifstream in(path);
    return {std::istreambuf_iterator<char>(in), {}};
}

std::string column_of(const GrowingTable& table, std::string_view name) {
    std::string cells;
    table.each_row({name}, [&](const input::TableRow& row, const auto& at) { cells += row.text(at[0]); });
    return cells;
}

}  // namespace

TEST_CASE("A growing table goes on with whatever an earlier one left") {
    const std::string cases[][2] = {
        {"", "a,b,c\n"},
        {"a,b", "a,b,c\n"},
        {"a,b,c\n1,2,3\n4,", "a,b,c\n1,2,3\n"},
        {"a,b,c\n1,2,3", "a,b,c\n1,2,3\n"},
        {"a,c\n1,\"x,\"\"y\"\n", "a,b,c\n1,,\"x,\"\"y\"\n"},
        {"\xef\xbb\xbf\"c\";b;a\r\n3;2;1", "a,b,c\n1,2,3\n"},
    };
    for (const auto& [found, kept] : cases) {
        const Scratch scratch;
        write_file(scratch.path / "t.csv", found);
        GrowingTable(scratch.path / "t.csv", "a,b,c").append("7,8,9\n");
        CHECK(text_of(scratch.path / "t.csv") == kept + "7,8,9\n");
        CHECK(scratch.files() == 1);
    }
}

TEST_CASE("A table that is too long, or has a column of the user's, is kept under another name") {
    const Scratch scratch;
    write_file(scratch.path / "t.csv", "a,b,note\n1,2,mine\n");
    GrowingTable table(scratch.path / "t.csv", "a,b", 12);
    table.append("3,4\n");
    CHECK(column_of(table, "a") == "13");
    CHECK(column_of(table, "note") == "mine");
    table.append("5,6\n");
    table.append("7,8\n");
    CHECK(text_of(scratch.path / "t.csv") == "a,b\n7,8\n");
    CHECK(column_of(table, "a") == "357");
    CHECK(scratch.files() == 3);
}

TEST_CASE("The list of undelivered triggers keeps two files at most") {
    const Scratch scratch;
    const auto link = log_link(scratch.path / "u.jsonl", 4);
    for (const char* line : {"1\n", "2\n", "3\n", "4\n", "5\n"}) link->deliver(line, {});
    CHECK(text_of(scratch.path / "u.1.jsonl") + text_of(scratch.path / "u.jsonl") == "3\n4\n5\n");
    CHECK(scratch.files() == 2);
}

}  // namespace hd
