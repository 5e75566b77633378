from problems import cluster

make_problem = cluster.make_problem
check_result = cluster.check_result
perturb_future = cluster.perturb_future
