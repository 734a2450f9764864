#pragma once

#include <string_view>

/// The fixed parts of the page, which are built into the program.
namespace hd::report::assets {

std::string_view markup();  ///< with a mark for each of the other parts
std::string_view style();
std::string_view plotly();

/// Our own scripts, in the order in which they must run.
std::string_view model_script();
std::string_view charts_script();
std::string_view table_script();
std::string_view details_script();
std::string_view review_script();

}  // namespace hd::report::assets
