#include <spdlog/spdlog.h>

#include "pipeline/input/files/find_data.hpp"
#include "tests/input/files.hpp"

namespace hd::test {
namespace {

std::string inf_text(const std::string& breaks = "0") {
    return " Data file name without suffix          =  a\n"
           " Telescope used                         =  GBT\n"
           " Object being observed                  =  J1807-0847\n"
           " J2000 Right Ascension (hh:mm:ss.ssss)  =  18:00:00.0000\n"
           " J2000 Declination     (dd:mm:ss.ssss)  =  -00:30:00.0000\n"
           " Epoch of observation (MJD)             =  59313.250000000000116\n"
           " Barycentered?           (1=yes, 0=no)  =  0\n"
           " Number of bins in the time series      =  64\n"
           " Width of each time series bin (sec)    =  0.00016384\n"
           " Any breaks in the data? (1 yes, 0 no)  =  " +
           breaks +
           "\n"
           " Dispersion measure (cm-3 pc)           =  112.38\n"
           " Central freq of low channel (Mhz)      =  720.75\n"
           " Number of channels                     =  128\n"
           " Channel bandwidth (Mhz)                =  1.5\n"
           " Any additional notes:\n    Number of channels = 1\n";
}

}  // namespace

TEST_CASE("A PRESTO series is one channel at the top of its band, without its padding") {
    const Scratch scratch;
    const auto values = noise(64, 0, 100);
    const auto series = scratch.write("a.dat", pack(values, 32));
    CHECK_THAT(error_of([&] { open(series); }), ContainsSubstring("beside its .inf"));
    const auto inf = scratch.write("a.inf", inf_text());
    const auto source = open(series);
    const Header& header = source->header();
    CHECK(reference::unpack(*source) == values);
    CHECK(header.freq_mhz == std::vector{911.25});
    CHECK(header.summed_mhz == 192);
    CHECK((header.removed_dm == 112.38 && header.tsamp == 0.00016384 && header.source_name == "J1807-0847"));
    CHECK((header.ra_deg == 270 && header.dec_deg == -0.5 && header.start.mjd == 59313));
    CHECK(near(header.start.seconds, 21600 + 1e-8, 1e-10));
    CHECK_THAT(error_of([&] { open(inf); }), ContainsSubstring("Name the .dat"));

    std::ignore = scratch.write("a.inf", inf_text("1\n On/Off bin pair #  1                   =  0          , 49\n"
                                                  " On/Off bin pair #  2                   =  63         , 63"));
    CHECK(open(series)->header().samples == 50);
}

TEST_CASE("A folder's time series are searched only if it has no spectra") {
    const Scratch scratch;
    const auto series = scratch.write("a.dat", "1234");
    std::ignore = scratch.write("a.inf", inf_text());
    std::ignore = scratch.write("notes.dat", "1234");
    CHECK(find_data({&scratch.root(), 1}, "") == Paths{series});
    const auto spectra = scratch.write("a.fil", "");
    CHECK(find_data({&scratch.root(), 1}, "") == Paths{spectra});
}

TEST_CASE("Damaged .inf files are read or refused") {
    spdlog::set_level(spdlog::level::off);
    const Scratch scratch;
    const auto series = scratch.write("a.dat", pack(noise(64, 0, 100), 32));
    const std::string text = inf_text("1\n On/Off bin pair #  1                   =  0          , 49");
    mutate(text, text.size(), 2000, [&](const std::string& damaged) {
        std::ignore = scratch.write("a.inf", damaged);
        const auto source = open(series);
        const Header& header = source->header();
        REQUIRE((header.samples > 0 && header.tsamp > 0 && header.freq_mhz.at(0) > 0 && header.removed_dm >= 0));
        reference::unpack(*source);
    });
    spdlog::set_level(spdlog::level::info);
}

}  // namespace hd::test
