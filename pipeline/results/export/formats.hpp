#pragma once

// What each format makes of one observation. Observations are taken on several threads at once.

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "hd/device.hpp"
#include "hd/export.hpp"
#include "pipeline/results/export/folder.hpp"
#include "pipeline/results/export/selection.hpp"

namespace hd {

/// What a format may use while it exports an observation. Several threads may call its functions.
struct ExportJob {
    const Selected& observation;
    const ExportOptions& options;
    Device device;
    bool one_file = false;  ///< the user has named the file, rather than a folder
    bool alone = true;      ///< there is no other observation
    std::function<ExportFolder::Place(const std::filesystem::path&)> add;  ///< as ExportFolder::add
    std::function<void()> step;                                            ///< counts a candidate as done
    std::function<void(double)> advance;  ///< is told the share of the whole data that is done

    [[nodiscard]] const Header& header() const { return observation.origin.header; }
};

/// Opens the observation's data. Throws InputError.
std::unique_ptr<Source> data_of(const ExportJob& job);

// Each returns its rows of the table that all observations share, if there is one. InputError is the observation's
// failure.
std::string to_heimdall(const ExportJob& job);
std::string to_presto(const ExportJob& job);
std::string to_transientx(const ExportJob& job);
std::string to_voevent(const ExportJob& job);
std::string to_fil(const ExportJob& job);
std::string to_fetch(const ExportJob& job);
std::string to_your(const ExportJob& job);
std::string to_tim(const ExportJob& job);
std::string to_dat(const ExportJob& job);
std::string to_whole_fil(const ExportJob& job);

inline constexpr std::string_view your_columns = "file,snr,stime,width,dm,label,chan_mask_path,num_files\n";

}  // namespace hd
