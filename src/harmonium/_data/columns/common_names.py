"""Names that are common in many countries and are seldom other words, without their accents."""

_GIVEN = """
aaron abdul abigail adam adrian ahmad ahmed aisha akira alan albert alberto alejandro alessandro
alex alexander alexandra alexei ali alice alicia amanda amelia amina amir amit amy ana anders andre
andrea andreas andrew angela anil anita ann anna anne anthony antonio arjun arthur ashley ava ayse
barbara ben benjamin beth betty bob brandon brenda brian bruce bruno camila camille carl carla
carlos carmen carol caroline catherine charles charlie chiara chloe chris christian christina
christine christopher claire clara claudia craig cynthia dan daniel daniela dave david deborah
deepak denise dennis diana diane diego dmitri donald donna dorothy douglas dylan eduardo edward
elena elizabeth ella ellen emily emma eric erik erin ethan eva eve fatima fatma felix fernando fiona
francesca francesco francisco frank fred gabriel gabriela gary george giovanni giulia giuseppe grace
greg gregory hana hannah hans harry hassan heather heidi helen henry hiroshi hugo hussein ian
ibrahim igor ines ingrid irene irina isaac isabel isabella ivan jack jacob jacqueline jakub james
jan jane janet jason javier jean jeff jeffrey jennifer jeremy jessica jim joan joao joe johan
johannes john jonas jonathan jorge jose joseph joshua joyce juan judith judy julia julian julie
jurgen justin karen karim karl katarzyna kate katherine kathleen keith kelly kenji kenneth kevin
kimberly klaus kofi kwame kyle larry lars laura lauren layla lea leah leila lena leo leon liam linda
lisa lucas lucia lucy luca luis lukas luke manuel marc marco margaret maria marie mario mark marta
martha martin mary mateo matteo matthew max maya megan mehmet mei melissa mia michael michelle
miguel mike mohamed mohammad mohammed monica muhammad mustafa nadia nancy natalia natalie nathan
neha nicholas nicolas nicole nina noah nora olga oliver olivia omar oscar pablo pamela paolo
patricia patrick paul paula pedro peter petra philip pierre piotr pooja priya rachel rafael rahul
raj ravi raymond rebecca ricardo richard robert roberto roger ronald rosa ruth ryan sabine sakura
sam samantha samuel sandra sanjay sara sarah scott sean sebastian sergei sergio sharon shirley simon
sofia sophia sophie stefan stephanie stephen steve steven susan sven takashi tatiana teresa theresa
thomas tiffany tim timothy tom tomas tomasz tyler ursula valentina vanessa vera victor vikram
vincent vladimir walter wei wendy william wolfgang yuki yusuf zainab zoe
"""
_FAMILY = """
adams ahmed ali allen alvarez anderson andersson bailey baker bauer becker bennett bernard bianchi
campbell carter chen choi clark cohen collins cooper costa cruz das davies davis diaz dubois edwards
evans fernandez ferreira fischer flores garcia gomez gonzalez gupta hansen harris hernandez hoffmann
huang hughes ivanov jackson jansen jensen johansson johnson jones kaya kelly khan kim kowalski kumar
lee lewis li lin liu lopez martin martinez meyer miller mitchell moore morales morgan morris mueller
muller murphy nakamura nelson nguyen nielsen novak nowak okafor oliveira ortiz parker patel pereira
perez peterson petrov phillips ramirez reyes richter rivera roberts robinson rodriguez rogers rossi
russo sanchez santos sato schmidt schneider schulz scott sharma silva singh smith stewart suzuki
takahashi tanaka taylor thomas thompson torres tran turner wagner walker wang watanabe watson weber
williams wilson wong wright wu yamamoto yang yilmaz zhang zhao zhou
"""

GIVEN_NAMES = frozenset(_GIVEN.split())
FAMILY_NAMES = frozenset(_FAMILY.split())
