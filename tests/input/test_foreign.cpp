#include <spdlog/spdlog.h>

#include <catch2/generators/catch_generators.hpp>

#include "hd/foreign.hpp"
#include "tests/input/files.hpp"

namespace hd::test {
namespace {

ForeignTable table_of(const std::string& text, double tsamp = 0, const std::string& name = "t.txt") {
    const Scratch scratch;
    return read_foreign(scratch.write(name, text), tsamp);
}

}  // namespace

TEST_CASE("One candidate in every layout") {
    const auto [format, text] = GENERATE(table<std::string, std::string>(
        {{"heimdall", "9.5\t2500\t2.5\t2\t186\t57.25\t12\t2498\t2503\t\n"},
         {"heimdall", "9.5 2500 2.5 2 186 57.25 12"},
         {"heimdall", "Night of 3 May 2024\r\n\r\n9,5;2500;2,5;2;186;57,25;12;2498;2503;4\r\n;;;;\r\n"},
         {"heimdall", "9.5, 2500, 2.5, 2, 186, 57.25, 12, 2498, 2503, 1, 8, 4, 9.5, 4"},
         {"heimdall", "9.5 7 2500 2.5 2 186 57.25 4\n"},
         {"heimdall", "# snr sample time boxcar trial dm n\n9.5 2500 2.5 2 186 57.25 12"},
         {"csv", "snr dm time width_ms\n(1) (pc cm^-3) (s) (ms)\n--- --- --- ---\n9.5 57.25 2.5 4"},
         {"presto",
          "# DM      Sigma      Time (s)     Sample    Downfact\n  57.25    9.50      2.500000       2500       4\n"},
         {"presto", "57.25 9.5 2.5 2500 4"},
         {"presto", "DM,SIGMA,Time (s),Sample,Downfact\nDM,SIGMA,Time (s),Sample,Downfact\n57.25,9.5,2.5,2500,4"},
         {"transientx", "cfbf00004\t1\t60000.000028935185185\t57.25\t4.00\t9.5\t1500\t1200\ta b.png\t1\ta b.fil\n"},
         {"csv",
          "\xef\xbb\xbfid,snr,snr_boxcar,time_s,mjd,sample,dm,width_s,file\n1,9.5,9,2.5,,2500,57.25,0.004,\"a,b."
          "fil\"\n"},
         {"csv", "Results\n\"Width (ms)\"|\"S/N\"|\"DM\"|\"Time\"|note\n\"4\"|\"9.5\"|57.25|2.5|\n"},
         {"csv", "snr,dm,time,width_ms\n-,pc/cm3,s,ms\n9.5,57.25,2.5,4"},
         {"csv", "# snr time dm filter sample\n9.5 2.5 57.25 2 2.5e3\n"}}));
    CAPTURE(text);
    const ForeignTable found = table_of(text, 0, "J0534_60000.0000000000_cfbf00004.cands");
    CHECK(found.format == format);
    REQUIRE(found.rows.size() == 1);
    CHECK(found.rows[0].snr == 9.5);
    CHECK(found.rows[0].dm == 57.25);
    CHECK(near(found.rows[0].time_s, 2.5, 1e-6));
    CHECK(near(found.rows[0].width_s, 4e-3, 1e-12));
}

TEST_CASE("A table's optional columns") {
    const ForeignTable found = table_of("ifbf00012\t1\t60000.5\t57\t4\t9\t1500\t1200\ta.png\t1\ta.fil\n");
    CHECK(found.files == std::vector<std::string>{"a.fil"});
    const ForeignRow& row = found.rows.at(0);
    CHECK((row.beam == 12 && row.mjd == 60000.5 && row.freq_low_mhz == 1200 && row.freq_high_mhz == 1500 &&
           row.file == 0));
    const ForeignRow beam = table_of("9.5 2500 2.5 2 186 57.25 12 2498 2503 4").rows.at(0);
    CHECK((beam.beam == 4 && beam.members == 12 && beam.sample == 2500 && beam.file == -1));
    CHECK(table_of("snr,dm,time,width_s,file\n1,2,3,4,\"a \"\"b\"\"\"").files.at(0) == "a \"b\"");
    CHECK(table_of("\n").rows.empty());
    CHECK(table_of("# DM Sigma Time (s) Sample Downfact\n").rows.empty());
}

TEST_CASE("Widths in samples become seconds") {
    const ForeignTable merged = table_of("10 7 0 0 2\n10 7 1 1000 2\n900 7 1 250 2\n");
    CHECK((merged.rows.at(0).width_s == 2e-3 && merged.rows.at(2).width_s == 8e-3 && merged.tsamp == 1e-3));
    // Heimdall's six digits do not tell these times apart.
    const ForeignTable late = table_of("7 50000001 3200.00 0 1 5 1\n7 50000011 3200.00 0 1 5 1\n");
    CHECK(near(late.rows.at(1).time_s - late.rows.at(0).time_s, 640e-6, 1e-9));

    const std::string your = "file,snr,stime,width,dm,label,chan_mask_path,num_files\n/gone/a.fil,9,2,3,50,0,,1\n";
    CHECK(table_of(your, 0.5).rows.at(0).width_s == 4);
    CHECK_THAT(error_of([&] { table_of(your); }), ContainsSubstring("Give the sample time"));
    const Scratch scratch;
    CHECK(exists(scratch.write("a.fil", sigproc() + std::string(16, 1))));
    CHECK(read_foreign(scratch.write("a.csv", your)).rows.at(0).width_s == 8e-3);
}

TEST_CASE("A bad table is refused with its line") {
    const std::string row = "9.5 2500 2.5 2 186 57.25 12\n";
    const std::vector<std::pair<std::string, std::string>> cases{
        {row + "\n9.5 2500 2.5 2 186 x 12\n", "t.txt:3: field 6 (DM) is 'x'"},
        {"nan 2500 2.5 2 186 5 12\n", "t.txt:1: field 1"},
        {row + "9.5 2500 2.5\n", "t.txt:2: the row has 3"},
        {row + row + "9.5 2500 9 2 186 5 12\n", "t.txt:3: sample 2500"},
        {"9.5 2500 2.5 64 186 5 12\n", "log2"},
        {"1 2 3 4\n", "a row of 4"},
        {"Dear colleague,\nhello\n", "not a table"},
        {"snr,dm,time,width\n1,2,3,4\n", "no column is named for the width"},
        {"snr,dm,time,width_s\n#DIV/0!,2,3,4\n", "t.txt:2: field 1"},
        {"snr,dm,time,width_s,DM\n", "two columns"},
        {"snr,dm,time,width_s\n1,,3,4\n", "t.txt:2: field 2"},
        {"id,snr,dm,time,width_s\nTotal,1,2,3,4\n", "sums up"},
        {"snr;dm;time;width_s\n7.5;1,500;3;4\n", "'1,500'"},
        {sigproc(), "UTF-8"}};
    for (const auto& entry : cases)
        CHECK_THAT(error_of([&] { table_of(entry.first); }), ContainsSubstring(entry.second));
}

TEST_CASE("GReX's widths are log2 of samples, unless they can only be the widths themselves") {
    const auto widths = [](int first, int second) {
        const auto row = [](int width) { return "9 7 1000 1 " + std::to_string(width) + " 1 50 1\n"; };
        const ForeignTable table = table_of(row(first) + row(second));
        return std::pair(std::lround(table.rows.at(0).width_s * 1e3), std::lround(table.rows.at(1).width_s * 1e3));
    };
    CHECK(widths(0, 5) == std::pair(1L, 32L));
    CHECK(widths(1, 4) == std::pair(2L, 16L));
    CHECK(widths(2, 16) == std::pair(2L, 16L));
    CHECK(widths(1, 256) == std::pair(1L, 256L));
}

TEST_CASE("A table of an unknown layout is told which columns are needed") {
    const std::string text = GENERATE("1 2 3 4\n", "9.5 2.5 57.25 0.004 1400\n", "snr,dm,toa,w,n\n9,57,2,4,1\n",
                                      "# S/N, sampno, secs, boxcar, idt, dm, beamno, epoch\n9 2500 2 4 1 57 1 60000\n",
                                      "9 10 1 2 3 4 5\n9 20 90 2 3 4 5\n", "a,b,c\nx,y,1\n");
    CAPTURE(text);
    const std::string message = error_of([&] { table_of(text); });
    CHECK_THAT(message,
               ContainsSubstring("layout") && ContainsSubstring("snr, dm, time_s") && !ContainsSubstring("Correct"));
}

TEST_CASE("Damaged tables are read or refused") {
    spdlog::set_level(spdlog::level::off);
    const std::string text =
        GENERATE("t\nsnr;dm;time;filter;sample;file\n9,5;57;2;3;2000;\"a;\"\"b\"\n8;5;4;1;4000;c\n",
                 "9.5 7 2500 2.5 2 186 57.25 4\n9.5 7 3500 3.5 0 186 57.25 4\n");
    const Scratch scratch;
    mutate(text, text.size(), 1000, [&](const std::string& damaged) {
        for (const ForeignRow& row : read_foreign(scratch.write("t", damaged)).rows)
            REQUIRE(std::isfinite(row.snr + row.dm + row.time_s + row.width_s));
    });
    spdlog::set_level(spdlog::level::info);
}

TEST_CASE("Lines are whole and numbered across the reader's chunks") {
    std::string text = std::string(GENERATE(0, 1, 2), ' ') + "snr,dm,time,width_s\r\n";
    for (int i = 0; i < 150'000; ++i) text += "7,5,1,1\r\n";
    CHECK(table_of(text).rows.size() == 150'000);
    CHECK_THAT(error_of([&] { table_of(text + "x"); }), ContainsSubstring("t.txt:150002:"));
}

TEST_CASE("Real Heimdall and PRESTO tables") {
    const ForeignTable heimdall = read_foreign(real_file("STARE/heimdall.cand"));
    REQUIRE(heimdall.rows.size() == 250);
    CHECK(near(heimdall.tsamp, 131.072e-6, 1e-10));
    ForeignRow best = std::ranges::max(heimdall.rows, {}, &ForeignRow::snr);
    CHECK((best.snr == 237.416 && best.sample == 84456 && best.dm == 57.4786 && best.members == 7124));
    CHECK((near(best.time_s, 11.0698, 1e-4) && best.width_s == 2 * heimdall.tsamp));

    const ForeignTable presto = read_foreign(real_file("singlepulse-visualizer/1099414416.singlepulse"));
    REQUIRE(presto.rows.size() == 13137);
    best = std::ranges::max(presto.rows, {}, &ForeignRow::snr);
    CHECK((best.snr == 34.63 && best.dm == 56.72 && best.time_s == 941.6972 && near(best.width_s, 0.012, 1e-9)));
}

}  // namespace hd::test
