"""Names that are common in many countries and are seldom other words, without their accents."""

_GIVEN = """
aarav aaron abdul abebe abhishek abigail adaeze adam aditi aditya adrian ahmad ahmed aisha akira
akosua alan albert alberto alejandro alessandro alex alexander alexandra alexei ali alice alicia
amanda amara amelia amina amir amit amy ana ananya anders andre andrea andreas andrew angela anil
anita anjali ann anna anne anthony antonio arjun arthur ashley ava ayodele ayse babatunde barbara
ben benjamin beth betty bob brandon brenda brian bruce bruno camila camille carl carla carlos carmen
carol caroline catherine charles charlie chiara chidi chinedu chioma chloe chris christian christina
christine christopher claire clara claudia craig cynthia dan daniel daniela dave david deborah
deepak denise dennis diana diane diego divya dmitri donald donna dorothy douglas dylan eduardo
edward elena elizabeth ella ellen emeka emily emma eric erik erin ethan eva eve farah fatima fatma
fatou felix femi fernando fiona francesca francesco francisco frank fred gabriel gabriela gary
george giovanni giulia giuseppe grace greg gregory hana hannah hans harry hassan heather heidi helen
henry hiroshi hugo hussein ian ibrahim igor ines ingrid irene irina isaac isabel isabella ishaan
ivan jabari jack jacob jacqueline jakub james jan jane janet jason javier jean jeff jeffrey jennifer
jeremy jessica jim joan joao joe johan johannes john jonas jonathan jorge jose joseph joshua joyce
juan judith judy julia julian julie jurgen justin karen karim karl katarzyna kate katherine kathleen
kavya keith kelly kenji kenneth kevin kimberly klaus kofi kwame kyle lakshmi larry lars laura lauren
layla lea leah leila lena leo leon liam linda lindiwe lisa luca lucas lucia lucy luis lukas luke
mamadou manoj manuel marc marco margaret maria marie mario mark marta martha martin mary mateo
matteo matthew max maya meera megan mehmet mei melissa mia michael michelle miguel mike mohamed
mohammad mohammed monica muhammad mustafa nadia nancy nasser natalia natalie nathan neha ngozi
nicholas nicolas nicole nikhil nina nnamdi noah nora olga oliver olivia olumide omar oscar pablo
pamela paolo patricia patrick paul paula pedro peter petra philip pierre piotr pooja priya rachel
rafael rahul raj rajesh ravi raymond rebecca reza ricardo richard robert roberto roger rohan ronald
rosa ruth ryan sabine sakura sam samantha samuel sandra sanjay sara sarah scott sean sebastian
sergei sergio sharon shirley simon sipho sneha sofia sophia sophie stefan stephanie stephen steve
steven sunita suresh susan sven takashi tatiana tendai teresa thabo thandiwe theresa thomas tiffany
tim timothy tom tomas tomasz tyler ursula valentina vanessa vera victor vikram vincent vivek
vladimir walter wanjiru wei wendy william wolfgang yuki yusuf zainab zoe
"""
_FAMILY = """
abubakar adams adebayo adeyemi agarwal ahmed ali allen alvarez anderson andersson bailey baker banda
banerjee bauer becker bennett bernard bhatt bianchi boateng campbell carter chatterjee chen choi
chopra clark cohen collins cooper costa cruz das davies davis desai diallo diaz dlamini dubois
edwards evans eze fernandez ferreira fischer flores garcia gomez gonzalez gupta hansen harris
hernandez hoffmann huang hughes ivanov iyer jackson jansen jensen johansson johnson jones joshi
kamau kapoor kaya kelly khan khumalo kim kowalski kumar lee lewis li lin liu lopez martin martinez
mehta menon mensah meyer miller mitchell moore morales morgan morris moyo mueller mukherjee muller
murphy mwangi nair nakamura ndlovu nelson nguyen nielsen nkosi novak nowak nwosu odhiambo okafor
okeke okonkwo oliveira ortiz otieno owusu parker patel pereira perez peterson petrov phillips phiri
pillai ramirez rao reddy reyes richter rivera roberts robinson rodriguez rogers rossi russo sanchez
santos sato schmidt schneider schulz scott sharma silva singh smith stewart suzuki takahashi tanaka
taylor thomas thompson torres tran traore turner verma wagner walker wang watanabe watson weber
williams wilson wong wright wu yadav yamamoto yang yilmaz zhang zhao zhou
"""

GIVEN_NAMES = frozenset(_GIVEN.split())
FAMILY_NAMES = frozenset(_FAMILY.split())
