set(score_weights ${PROJECT_SOURCE_DIR}/data/score_weights.json)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/model.cpp PROPERTIES OBJECT_DEPENDS ${score_weights}
                            COMPILE_DEFINITIONS "HODR_SCORE_WEIGHTS=\"${score_weights}\"")
